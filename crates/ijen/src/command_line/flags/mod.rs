//! `-XX` flags. The text files list those that HotSpot 17, 21 or 25 accepts, so that their command lines work unchanged.

use ijen_jdk::launch::MallocLimit;
use ijen_runtime::{CompileAction, CompileCommand};

/// Flags of Ijen's own.
const OWN_BOOLEANS: &str = "DeoptimizeALot PerfMap";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Boolean(bool),
    Integer(i128),
    Real(f64),
    Text(&'a str),
}

#[derive(Debug, PartialEq, Eq)]
pub enum FlagError {
    Unknown(String),
    Invalid(String),
}

/// Reads what follows `-XX:` as a name and a value of that flag's type.
pub fn parse(flag: &str) -> Result<(&str, Value<'_>), FlagError> {
    let unsigned = flag.strip_prefix(['+', '-']).unwrap_or(flag);
    let has_sign = unsigned.len() < flag.len();
    let (name, text) = unsigned.split_once('=').map_or((unsigned, None), |(name, text)| (name, Some(text)));
    // This one may have its value after a colon, or none.
    let (name, text) =
        if name.starts_with("StartFlightRecording") { ("StartFlightRecording", Some("")) } else { (name, text) };
    let name = name.strip_suffix(':').unwrap_or(name);
    let is_in = |list: &str| list.split_ascii_whitespace().any(|known| known == name);
    let invalid = |problem| FlagError::Invalid(format!("{problem} VM option '{unsigned}'"));

    let value = if is_in(OWN_BOOLEANS) || is_in(include_str!("boolean.txt")) {
        if !has_sign {
            return Err(invalid("Missing +/- setting for"));
        }
        text.is_none().then_some(Value::Boolean(flag.starts_with('+')))
    } else {
        let value = if is_in(include_str!("integer.txt")) {
            text.and_then(integer).map(Value::Integer)
        } else if is_in(include_str!("text.txt")) {
            text.map(Value::Text)
        } else if is_in(include_str!("real.txt")) {
            text.and_then(|text| text.parse().ok()).map(Value::Real)
        } else {
            return Err(FlagError::Unknown(format!("Unrecognized VM option '{unsigned}'")));
        };
        if has_sign {
            return Err(invalid("Unexpected +/- setting in"));
        }
        value
    };
    Ok((name, value.ok_or_else(|| invalid("Improperly specified"))?))
}

fn integer(text: &str) -> Option<i128> {
    match text.strip_prefix('-') {
        Some(magnitude) => size(magnitude).map(|magnitude| -(magnitude as i128)),
        None => size(text).map(|size| size as i128),
    }
}

/// A decimal or hexadecimal number, with an optional `k`, `m`, `g` or `t`.
pub fn size(text: &str) -> Option<usize> {
    let text = text.to_ascii_lowercase();
    let (digits, unit) = ["k", "m", "g", "t"]
        .iter()
        .zip(1..)
        .find_map(|(suffix, power)| Some((text.strip_suffix(suffix)?, 1 << (10 * power))))
        .unwrap_or((&text, 1));
    let (digits, radix) = digits.strip_prefix("0x").map_or((digits, 10), |digits| (digits, 16));
    usize::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?.checked_mul(unit)
}

/// A `-XX:CompileCommand`, or `None` for a command that has no effect here.
pub fn compile_command(text: &str) -> Result<Option<CompileCommand>, String> {
    let mut words = text.split([',', ' ']).filter(|word| !word.is_empty());
    let action = match words.next().unwrap_or_default().to_ascii_lowercase().as_str() {
        "compileonly" => CompileAction::CompileOnly,
        "exclude" => CompileAction::Exclude,
        "dontinline" => CompileAction::DontInline,
        _ => return Ok(None),
    };
    let pattern = words.next().unwrap_or_default().split('(').next().unwrap_or_default();
    let (class, method) = pattern
        .split_once("::")
        .or_else(|| pattern.rsplit_once('.'))
        .or_else(|| Some((pattern, words.next()?)))
        .ok_or_else(|| format!("CompileCommand '{text}' needs a method pattern such as java.lang.String::indexOf"))?;
    Ok((words.next() != Some("false")).then(|| CompileCommand {
        action,
        class: class.replace('.', "/"),
        method: method.into(),
    }))
}

/// Whether what follows `-Xlog:` selects nothing below the level of warnings.
pub fn logs_only_warnings(option: &str) -> bool {
    let selections = option.split(':').next().unwrap_or_default();
    selections
        .split(',')
        .all(|it| it.split_once('=').is_some_and(|(_, level)| matches!(level, "off" | "warning" | "error")))
}

/// Reads `SIZE[:MODE]`, or a list of `CATEGORY:SIZE[:MODE]`. Java code allocates in the category `other`.
pub fn malloc_limit(text: &str) -> Result<Option<MallocLimit>, ()> {
    let mut found = None;
    for entry in text.split(',').filter(|entry| !entry.is_empty()) {
        let has_category = !entry.starts_with(|first: char| first.is_ascii_digit());
        let (category, rest) = if has_category { entry.split_once(':').ok_or(())? } else { ("other", entry) };
        let (bytes, is_fatal) = match rest.split_once(':') {
            None => (rest, true),
            Some((bytes, mode @ ("fatal" | "oom"))) => (bytes, mode == "fatal"),
            Some(_) => return Err(()),
        };
        let limit = MallocLimit { bytes: size(bytes).ok_or(())?, is_fatal };
        if category.strip_prefix("mt").unwrap_or(category).eq_ignore_ascii_case("other") {
            found = Some(limit);
        }
    }
    Ok(found)
}
