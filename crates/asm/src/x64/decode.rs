//! Just enough decoding to step over an instruction whose memory access has faulted.

use super::Reg;

pub struct MemoryAccess {
    pub length: usize,
    /// The general register that a plain or widening load fills.
    pub loaded: Option<Reg>,
}

impl MemoryAccess {
    /// Decodes an instruction that has a ModRM memory operand. `byte` is asked only for positions inside it.
    pub fn decode(byte: impl Fn(usize) -> u8) -> Self {
        let prefixes = (0..).take_while(|&at| matches!(byte(at), 0x66 | 0xF0 | 0xF2 | 0xF3)).count();
        let is_16_bit = (0..prefixes).any(|at| byte(at) == 0x66);
        let rex = Some(byte(prefixes)).filter(|rex| rex >> 4 == 4).unwrap_or(0);
        let start = prefixes + usize::from(rex != 0);
        // Map 0 is that of one-byte opcodes; 1, 2 and 3 follow 0F, 0F 38 and 0F 3A.
        let (map, at) = match (byte(start), byte(start + 1)) {
            (0xC5, _) => (1, start + 2),
            (0xC4, fields) => (fields & 3, start + 3),
            (0x62, fields) => (fields & 3, start + 4),
            (0x0F, 0x38) => (2, start + 2),
            (0x0F, 0x3A) => (3, start + 2),
            (0x0F, _) => (1, start + 1),
            _ => (0, start),
        };
        let (opcode, modrm) = (byte(at), byte(at + 1));
        let (register, has_sib) = (modrm >> 3 & 7, modrm & 7 == 4);
        let displacement = match modrm >> 6 {
            0 if byte(at + 1 + usize::from(has_sib)) & 7 != 5 => 0,
            1 => 1,
            _ => 4,
        };
        let immediate = match (map, opcode, register) {
            (0, 0x69 | 0x81 | 0xC7, _) | (0, 0xF7, 0) => 4 >> u8::from(is_16_bit),
            (0, 0x6B | 0x80 | 0x83 | 0xC0 | 0xC1 | 0xC6, _) | (0, 0xF6, 0) => 1,
            (1, 0x70..=0x73 | 0xA4 | 0xAC | 0xBA | 0xC2 | 0xC4..=0xC6, _) | (3, ..) => 1,
            _ => 0,
        };
        let is_load = matches!((map, opcode), (0, 0x63 | 0x8B) | (1, 0xB6 | 0xB7 | 0xBE | 0xBF));
        Self {
            length: at + 2 + usize::from(has_sib) + displacement + immediate,
            loaded: is_load.then(|| Reg::ALL[usize::from(register | (rex & 4) << 1)]),
        }
    }
}
