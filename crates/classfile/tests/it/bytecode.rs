use ijen_classfile::Kind;
use ijen_classfile::bytecode::{Instruction, Opcode, decode, try_decode};

#[test]
fn every_opcode_of_fixed_length_decodes() {
    let rows = Opcode::ALL.iter().filter(|opcode| opcode.length().is_some()).map(|&opcode| {
        let operands = if opcode == Opcode::Newarray { [10, 0, 0, 0] } else { [0xff, 0xfe, 3, 0] };
        let code = [&[0; 4][..], &[opcode as u8], &operands].concat();
        let (instruction, next) = decode(&code, 4);
        assert_eq!(try_decode(&code[..next as usize - 1], 4), None);
        format!("{:3} {:16}{} {instruction:?}\n", opcode as u8, opcode.mnemonic(), next - 4)
    });
    insta::assert_snapshot!(rows.collect::<String>());
}

#[test]
fn wide_applies_only_to_locals() {
    let wide = |opcode: Opcode| [Opcode::Wide as u8, opcode as u8, 1, 2, 0xff, 0];
    assert_eq!(decode(&wide(Opcode::Dstore), 0), (Instruction::Store(Kind::Double, 258), 4));
    assert_eq!(decode(&wide(Opcode::Iinc), 0), (Instruction::Increment { local: 258, delta: -256 }, 6));
    assert_eq!(Opcode::ALL.iter().filter(|&&opcode| try_decode(&wide(opcode), 0).is_some()).count(), 12);
}

#[test]
fn switches_decode_at_every_alignment() {
    for padding in 0..4 {
        for (keys, low) in [([i32::MAX - 1, i32::MAX], Some(i32::MAX - 1)), ([i32::MIN, 7], None)] {
            let method = crate::method("()V", (1, 0), |code, _| {
                let (start, end) = (code.here(), code.label());
                code.bytes(&[0; 3][..padding]).switch(&[(keys[0], start), (keys[1], end)], start).bind(end);
            });
            let code = method.code().unwrap().bytecode();
            let (Instruction::Switch(switch), next) = decode(code, padding as u32) else { panic!() };
            assert_eq!(switch.cases().collect::<Vec<_>>(), [(keys[0], 0), (keys[1], next)]);
            assert_eq!((switch.low(), switch.target_for(0), next as usize), (low, 0, code.len()));
            assert_eq!(try_decode(&code[..code.len() - 1], padding as u32), None);
        }
    }
}
