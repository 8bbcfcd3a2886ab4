//! Has the library make what the usual lambdas and string concatenations of any program are built from.

use ijen_classfile::AccessFlags;
use ijen_classfile::builder::{ClassBuilder, items};
use ijen_classfile::bytecode::Opcode;
use ijen_runtime::{Definition, Env, Result, vm};

const NAME: &str = "jdk/internal/misc/Ijen$Primer";
const LOOKUP: &str = "Ljava/lang/invoke/MethodHandles$Lookup;Ljava/lang/String;Ljava/lang/invoke/MethodType;";
const SITE_BYTES: u32 = 5;

/// The values that are captured or joined. `L` stands for any object.
const CAPTURES: &str = "- L LL LLL LLLL LLLLL I J Z D LI IL LJ LZ II LLI LIL LLZ";
const PIECES: &str = "L LL LLL LLLL I J C Z D LI IL LJ JL LC LD II LLI LIL ILL";

fn parameters(shape: &str) -> String {
    shape.replace('-', "").replace('L', "Ljava/lang/Object;")
}

fn class_file() -> Vec<u8> {
    let mut class = ClassBuilder::new(NAME);
    let mut factory = |owner: &str, name: &str, rest: &str| {
        class.static_handle(
            &format!("java/lang/invoke/{owner}"),
            name,
            &format!("({LOOKUP}{rest})Ljava/lang/invoke/CallSite;"),
        )
    };
    let types = "Ljava/lang/invoke/MethodType;Ljava/lang/invoke/MethodHandle;Ljava/lang/invoke/MethodType;";
    let lambdas = factory("LambdaMetafactory", "metafactory", types);
    let joiner = factory("StringConcatFactory", "makeConcatWithConstants", "Ljava/lang/String;[Ljava/lang/Object;");
    let (mut bootstraps, mut sites) = (Vec::new(), Vec::new());
    for captured in CAPTURES.split(' ').map(parameters) {
        let descriptor = format!("({captured})V");
        class.method(AccessFlags::STATIC, "body", &descriptor, (0, 10), |code, _| _ = code.op(Opcode::Return));
        let (plain, body) = (class.method_type("()V"), class.static_handle(NAME, "body", &descriptor));
        sites.push(class.call_site(bootstraps.len() as u16, "run", &format!("({captured})Ljava/lang/Runnable;")));
        bootstraps.push(items(&[lambdas, 3, plain, body, plain]));
    }
    for shape in PIECES.split(' ') {
        // The library has a shorter way for a few recipes without text.
        for recipe in ["\u{1}", " \u{1}"].map(|piece| piece.repeat(shape.len())) {
            let descriptor = format!("({})Ljava/lang/String;", parameters(shape));
            sites.push(class.call_site(bootstraps.len() as u16, "join", &descriptor));
            bootstraps.push(items(&[joiner, 1, class.string(&recipe)]));
        }
    }
    class.major = 52;
    class.attribute("BootstrapMethods", &[items(&[bootstraps.len() as u16]), bootstraps.concat()].concat());
    class.method(AccessFlags::STATIC, "sites", "()V", (0, 0), |code, _| {
        sites.iter().for_each(|&site| _ = code.op_u16(Opcode::Invokedynamic, site).bytes(&[0, 0]));
    });
    class.to_bytes()
}

/// The call sites are linked and never run.
pub fn prime(env: &mut Env<'_>) -> Result<()> {
    let bytes = class_file().into();
    let definition = Definition { bytes, name: None, protection_domain: None, is_trusted: true, hidden: None };
    let class = vm().boot_loader.define(env, definition)?;
    class.initialize(env)?;
    let method = class.methods().last().expect("the class has methods");
    let length = method.code().map_or(0, |code| code.bytecode().len() as u32);
    (0..length / SITE_BYTES).try_for_each(|site| method.link_call_site(env, site * SITE_BYTES).map(drop))
}
