use ijen_classfile::Method;
use ijen_classfile::bytecode::Opcode::*;
use ijen_classfile::flow::{Liveness, ReferenceMaps, stack_depths};

fn analyse(method: Method<'_>) -> String {
    let code = method.code().unwrap();
    let (depths, maps, liveness) = (stack_depths(code), ReferenceMaps::compute(method, code), Liveness::compute(code));
    let rows = code.instructions().map(|(bci, instruction)| {
        let marks =
            [(depths.is_jump_target(bci), "T"), (depths.is_loop_header(bci), "L"), (depths.is_handler_entry(bci), "H")];
        let marks = marks.map(|(is_set, mark)| if is_set { mark } else { " " }).concat();
        let facts = depths.at(bci).map_or("unreachable".into(), |depth| {
            let frame = maps.at(bci);
            format!("depth {depth}, references {:?} {:?}, live {:?}", frame.locals, frame.operands, liveness.at(bci))
        });
        format!("{bci:2} {marks} {:36}{facts}\n", format!("{instruction:?}"))
    });
    rows.collect()
}

#[test]
fn a_loop_that_reuses_a_slot() {
    insta::assert_snapshot!(analyse(crate::method("(Ljava/lang/Object;J)V", (5, 4), |code, _| {
        code.ops(&[Aload0, Astore3]);
        let head = code.here();
        code.ops(&[Lload1, Aload0, DupX2, Pop, L2i, Swap, Pop, Dup, Istore3]).branch(Ifne, head).ops(&[Return, Pop]);
    })));
}

#[test]
fn a_handler_sees_every_state_in_its_range() {
    insta::assert_snapshot!(analyse(crate::method("([I[I[I)[I", (2, 3), |code, _| {
        let start = code.op(Nop).here();
        let end = code.ops(&[Lconst0, Lstore0, Aload2, Astore0, Aload0, Astore2]).here();
        let handler = code.ops(&[Aload0, Areturn]).here();
        let dead = code.ops(&[Pop, Aload2, Areturn]).here();
        let dead_handler = code.op(Nop).here();
        code.op(Pop2).handler(start, end, handler, None).handler(dead, dead_handler, dead_handler, None);
    })));
}
