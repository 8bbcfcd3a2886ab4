//! Expressions. Each is deterministic, and few throw often.

use super::Generator;
use Primitive::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Primitive {
    Int,
    Long,
    Float,
    Double,
    Byte,
    Short,
    Char,
    Boolean,
}

impl Primitive {
    pub const ALL: [Self; 8] = [Int, Long, Float, Double, Byte, Short, Char, Boolean];

    pub fn name(self) -> &'static str {
        ["int", "long", "float", "double", "byte", "short", "char", "boolean"][self as usize]
    }

    pub fn letter(self) -> char {
        b"IJFDBSCZ"[self as usize].into()
    }

    pub fn local_count(self) -> u32 {
        [4, 3, 2, 2, 1, 1, 1, 1][self as usize]
    }

    pub fn is_floating(self) -> bool {
        matches!(self, Float | Double)
    }

    pub fn convert_long(self, value: &str) -> String {
        if self == Boolean { format!("((({value}) & 1) == 0)") } else { format!("(({}) ({value}))", self.name()) }
    }

    pub fn to_long(self, value: &str) -> String {
        match self {
            Boolean => format!("({value} ? 1 : 0)"),
            Float | Double => format!("bits({value})"),
            _ => value.into(),
        }
    }
}

impl Generator {
    pub(super) fn primitive(&mut self) -> Primitive {
        let weighted = [Int, Int, Int, Int, Int, Long, Long, Long, Float, Double, Double, Byte, Short, Char, Boolean];
        *crate::pick(&mut self.random, &weighted)
    }

    fn numeric(&mut self) -> Primitive {
        Some(self.primitive()).filter(|&primitive| primitive != Boolean).unwrap_or(Int)
    }

    pub(super) fn literal(&mut self, primitive: Primitive) -> String {
        let value = match (primitive, self.random.u32(..4)) {
            (Boolean, _) => self.choose("true false"),
            (Float | Double, 0) => {
                let class = if primitive == Float { "Float" } else { "Double" };
                format!("{class}.{}", self.choose("NaN MAX_VALUE MIN_VALUE POSITIVE_INFINITY NEGATIVE_INFINITY"))
            }
            (Float | Double, 1) => self.choose("0.0 -0.0 1.0 -1.0 2.0 0.5 0.1 2147483648.0 -9.3e18 16777217.0"),
            (Float | Double, _) => format!("{:?}", f64::from(self.random.i32(-4000..4000)) / 16.0),
            (Long, 0) => self.choose("Long.MIN_VALUE Long.MAX_VALUE 0xffffffffL 0x80000000L -0x80000001L 63 64"),
            (Long, 1) => format!("{}L", self.random.i64(..) >> self.random.u32(..64)),
            (_, 0) => self.choose("Integer.MIN_VALUE Integer.MAX_VALUE 0 1 -1 31 32 127 128 255 65535"),
            (_, 1) => (self.random.i32(..) >> self.random.u32(..32)).to_string(),
            (_, 2) => format!("{}(1L << {})", self.choose("+ + + -"), self.random.u32(..40)),
            _ => self.random.i32(-9..17).to_string(),
        };
        format!("(({}) {value})", primitive.name())
    }

    pub(super) fn mix_of_parameters(&mut self, primitive: Primitive) -> String {
        let (parameter, operator, operand) = (self.choose("a b"), self.choose("+ - * ^ >>"), self.random.u32(..12));
        primitive.convert_long(&format!("{parameter} {operator} {operand}"))
    }

    /// A variable that holds a `Node`.
    pub(super) fn node(&mut self) -> String {
        self.choose("o0 o0 o0 o1 o1 o1 o1 o0.next o1.next SHARED escaped NODES[a&7]")
    }

    pub(super) fn counter(&mut self) -> Option<String> {
        (self.loops > 0 && !self.is_in_lambda).then(|| format!("k{}", self.random.usize(..self.loops)))
    }

    /// Nearly always within the first 33 elements, which every static array has.
    pub(super) fn index(&mut self) -> String {
        match (self.counter(), self.random.u32(..20)) {
            (Some(counter), 0..8) if self.repeats < 1000 => counter,
            (Some(counter), 8..11) if self.repeats < 1000 => format!("{counter} + {}", self.random.u32(1..4)),
            (_, 11..14) => self.random.u32(..33).to_string(),
            (_, 14) => format!("phase > 1 ? {} % 80 : 5", self.expression(Int, 1)),
            _ => format!("{} & 31", self.expression(Int, 1)),
        }
    }

    /// Something that can be assigned to.
    pub(super) fn place(&mut self, primitive: Primitive) -> String {
        let letter = primitive.letter();
        match self.random.u32(..20) {
            0..2 => format!("s{letter}"),
            2..6 => format!("{}.f{letter}", self.node()),
            6..9 => format!("a{letter}[{}]", self.index()),
            9 if primitive == Int => format!("t[{}]", self.choose("0 1 2 3 a&3")),
            10 if primitive == Int => format!("GRID[{} & 7][{}]", self.expression(Int, 0), self.choose("3 a&7")),
            11 if primitive == Int => self.choose("a a a beacon"),
            11 if primitive == Long => "b".into(),
            _ => format!("v{letter}{}", self.random.u32(..primitive.local_count())),
        }
    }

    fn leaf(&mut self, primitive: Primitive) -> String {
        match self.counter() {
            _ if self.chance(25) => self.literal(primitive),
            _ if self.is_in_lambda => primitive.convert_long(&self.choose("p q c")),
            Some(counter) if self.chance(20) => primitive.convert_long(&counter),
            _ => self.place(primitive),
        }
    }

    /// False throughout the first phase, and then often true.
    pub(super) fn late_condition(&mut self) -> String {
        format!("(phase > {} && {})", self.random.u32(..3), self.expression(Boolean, 1))
    }

    pub(super) fn condition(&mut self) -> String {
        if self.chance(25) { self.late_condition() } else { self.expression(Boolean, 2) }
    }

    pub(super) fn expression(&mut self, primitive: Primitive, depth: u32) -> String {
        if depth == 0 || self.chance(10) {
            return self.leaf(primitive);
        }
        let depth = depth - 1;
        match (self.random.u32(..20), primitive) {
            (0, _) => {
                let condition = self.expression(Boolean, depth);
                format!("({condition} ? {} : {})", self.expression(primitive, depth), self.expression(primitive, depth))
            }
            (1..3, _) if !self.is_in_lambda => self.call(primitive, depth),
            (3, _) if !self.is_in_lambda => format!("({})", self.assignment(primitive, depth)),
            (_, Boolean) => self.test(depth),
            (4..7, _) => {
                let from = self.numeric();
                format!("(({}) {})", primitive.name(), self.expression(from, depth))
            }
            (_, Byte | Short | Char) => primitive.convert_long(&self.expression(Int, depth + 1)),
            (7, _) => {
                let operator = self.choose(if primitive.is_floating() { "-" } else { "- ~" });
                format!("({operator}{})", self.expression(primitive, depth))
            }
            (8..11, _) => self.library_call(primitive, depth),
            _ => {
                let left = self.expression(primitive, depth);
                let (operator, right) = self.operation(primitive, depth);
                format!("({left} {operator} {right})")
            }
        }
    }

    /// A binary operator and its right operand.
    fn operation(&mut self, primitive: Primitive, depth: u32) -> (String, String) {
        let operator = self.choose(match primitive {
            Boolean => "& | ^",
            Float | Double => "+ + - - * * / / %",
            _ => "+ + + - - * * / % & | ^ ^ << >> >>>",
        });
        let right = match &*operator {
            "<<" | ">>" | ">>>" if self.chance(60) => self.random.i32(-2..67).to_string(),
            "<<" | ">>" | ">>>" => self.expression(Int, depth),
            "/" | "%" if !primitive.is_floating() => match self.random.u32(..10) {
                0..4 => self.choose("1 -1 2 3 7 -7 8 -8 10 16 641 1000 Integer.MIN_VALUE Integer.MAX_VALUE"),
                4 => format!("(phase > 1 ? {} : 3)", self.expression(primitive, depth)),
                _ => format!("({} | 1)", self.expression(primitive, depth)),
            },
            _ => self.expression(primitive, depth),
        };
        (operator, right)
    }

    pub(super) fn assignment(&mut self, primitive: Primitive, depth: u32) -> String {
        let place = self.place(primitive);
        match self.random.u32(..10) {
            0 if primitive != Boolean => self.choose("$++ $-- ++$ --$").replace('$', &place),
            0..5 => format!("{place} = {}", self.expression(primitive, depth)),
            _ => {
                let (operator, right) = self.operation(primitive, depth);
                format!("{place} {operator}= {right}")
            }
        }
    }

    fn test(&mut self, depth: u32) -> String {
        match self.random.u32(..12) {
            0..2 => {
                let operator = self.choose("&& || ^ ==");
                format!("({} {operator} {})", self.expression(Boolean, depth), self.expression(Boolean, depth))
            }
            2 => format!("(!{})", self.expression(Boolean, depth)),
            3 if !self.is_in_lambda => {
                format!("(x instanceof {})", self.choose("Node Kind1 Kind2 Kind3 Action int[] Comparable Object"))
            }
            4 if !self.is_in_lambda => {
                format!("({} {} {})", self.choose("x o0 o1"), self.choose("== !="), self.choose("null o0 o1 SHARED"))
            }
            5..7 => format!("(({} & {}) == 0)", self.expression(Int, depth), self.choose("1 3 4 15")),
            _ => {
                let (primitive, operator) = (self.numeric(), self.choose("< <= > >= == !="));
                format!("({} {operator} {})", self.expression(primitive, depth), self.expression(primitive, depth))
            }
        }
    }

    /// A method that a compiler is likely to know.
    fn library_call(&mut self, primitive: Primitive, depth: u32) -> String {
        let call = self.choose(match primitive {
            Int => {
                "Math.min(#I,#I) Math.max(#I,#I) Math.abs(#I) Integer.bitCount(#I) Integer.numberOfLeadingZeros(#I) \
                 Integer.numberOfTrailingZeros(#I) Long.numberOfLeadingZeros(#J) Long.numberOfTrailingZeros(#J) \
                 Long.bitCount(#J) Integer.reverseBytes(#I) Integer.rotateLeft(#I,#I) Integer.compareUnsigned(#I,#I) \
                 Long.compare(#J,#J) Double.compare(#D,#D) Float.floatToIntBits(#F) Math.round(#F) Math.floorMod(#I,7) \
                 Integer.divideUnsigned(#I,#I|1) Integer.valueOf(#I).intValue() Math.addExact(#I>>1,#I>>phase%2) \
                 ((int)\"generated\".charAt(#I&7)) ((int)Short.reverseBytes(#S)) aI.length"
            }
            Long => {
                "Math.min(#J,#J) Math.max(#J,#J) Math.abs(#J) Long.reverseBytes(#J) Long.rotateRight(#J,#I) \
                 Math.multiplyHigh(#J,#J) Math.unsignedMultiplyHigh(#J,#J) Long.remainderUnsigned(#J,#J|1) \
                 Double.doubleToLongBits(#D) Math.round(#D) Integer.toUnsignedLong(#I) Long.valueOf(#J).longValue()"
            }
            Float => "Math.min(#F,#F) Math.max(#F,#F) Math.abs(#F) Math.signum(#F) Float.intBitsToFloat(#I)",
            _ => {
                "Math.min(#D,#D) Math.max(#D,#D) Math.abs(#D) Math.sqrt(#D) Math.floor(#D) Math.ceil(#D) Math.rint(#D) \
                 Double.longBitsToDouble(#J)"
            }
        });
        self.fill(&call, depth)
    }

    /// Fills the holes that `idioms.txt` describes.
    pub(super) fn fill(&mut self, template: &str, depth: u32) -> String {
        let variable = self.choose("a a vI0 vI1 vI2 vI3 sI");
        let mut parts = template.split('#');
        let mut text = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            text += &match Primitive::ALL.into_iter().find(|primitive| part.starts_with(primitive.letter())) {
                Some(primitive) => self.expression(primitive, depth),
                None if part.starts_with('@') => self.node(),
                None if part.starts_with('$') => self.random.u32(1..10).to_string(),
                None => variable.clone(),
            };
            text += &part[1..];
        }
        text
    }

    /// Charges for something that runs at this point, if the budget allows.
    pub(super) fn afford(&mut self, cost: u32) -> bool {
        let total = self.cost.saturating_add(cost.saturating_mul(self.repeats));
        if total <= self.budget {
            self.cost = total;
        }
        total <= self.budget
    }

    fn call(&mut self, primitive: Primitive, depth: u32) -> String {
        let virtual_cost = self.virtual_cost;
        let (method, result, cost) = match virtual_cost {
            None => return self.leaf(primitive),
            Some(cost) if self.callees.is_empty() || self.chance(60) => match self.random.u32(..4) {
                0 => (format!("((Action) {}).act", self.choose("o0 o1 x")), Int, cost),
                1 if self.afford(cost) => {
                    let call = format!("((Action) {}).twice({})", self.node(), self.expression(Int, depth));
                    return primitive.convert_long(&call);
                }
                _ => (format!("{}.act", self.node()), Int, cost),
            },
            Some(_) => {
                let callee = crate::pick(&mut self.random, &self.callees);
                (callee.name.clone(), callee.result, callee.cost)
            }
        };
        if !self.afford(cost) {
            return self.leaf(primitive);
        }
        let call = format!("{method}({}, {})", self.expression(Int, depth), self.expression(Long, depth));
        if result == primitive { call } else { primitive.convert_long(&result.to_long(&call)) }
    }
}
