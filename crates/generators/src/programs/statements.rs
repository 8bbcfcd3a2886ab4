//! Statements. Every loop has a bounded counter that its body cannot change.

use super::Generator;
use super::expressions::Primitive::{Boolean, Int, Long};

impl Generator {
    pub(super) fn statements_left(&mut self) {
        while self.statements > 0 {
            self.statement();
        }
    }

    fn block(&mut self) {
        for _ in 0..self.random.u32(1..4) {
            self.statement();
        }
    }

    fn fresh(&mut self, prefix: &str) -> String {
        self.serial += 1;
        format!("{prefix}{}", self.serial)
    }

    fn statement(&mut self) {
        self.cost += self.repeats;
        self.statements = self.statements.saturating_sub(1);
        let may_nest = self.statements > 0 && self.indent < 8;
        match self.random.u32(..100) {
            0..10 if may_nest => self.branch(),
            10..24 if may_nest => self.counted_loop(),
            24..28 if may_nest => self.switch(),
            28..35 if may_nest => self.guarded(),
            35..39 if may_nest => {
                let node = self.node();
                self.line(format!("synchronized ({node}) {{"));
                self.block();
                self.line("}");
            }
            39..46 => self.jump(),
            46..58 => self.reference_assignment(),
            58..60 => self.lambda(),
            60..80 => self.idiom(),
            _ => {
                let primitive = self.primitive();
                let assignment = self.assignment(primitive, 3);
                self.line(assignment + ";");
            }
        }
    }

    fn branch(&mut self) {
        let condition = self.condition();
        self.line(format!("if ({condition}) {{"));
        self.block();
        if self.chance(40) {
            self.line("} else {");
            self.block();
        }
        self.line("}");
    }

    fn counted_loop(&mut self) {
        let room = self.budget.saturating_sub(self.cost) / (3 * self.repeats);
        let trips = self.random.u32(2..30).min(room.max(2));
        let k = format!("k{}", self.loops);
        let header = match self.random.u32(..8) {
            0 => format!("int {k} = {trips}; {k} > 0; {k}--"),
            1 => format!("int {k} = 1; {k} <= {trips}; {k} += {}", self.random.u32(1..5)),
            2 => format!("int {k} = {trips}; {k} >= 0; {k} -= {}", self.random.u32(1..4)),
            3 => {
                let limit = self.fresh("n");
                format!("int {k} = 0, {limit} = {} % {trips}; {k} < {limit}; {k}++", self.expression(Int, 1))
            }
            4 => format!("int {k} = {} & 15; {k} < {trips}; {k}++", self.expression(Int, 1)),
            5 if room > 70 => {
                let array = self.primitive().letter();
                return self.loop_with(&format!("int {k} = 0; {k} < a{array}.length; {k}++"), 70, Self::block);
            }
            _ => format!("int {k} = 0; {k} < {trips}; {k}++"),
        };
        self.loop_with(&header, trips, Self::block);
    }

    fn loop_with(&mut self, header: &str, trips: u32, body: fn(&mut Self)) {
        self.line(format!("loop{}: for ({header}) {{", self.loops));
        (self.loops, self.repeats) = (self.loops + 1, self.repeats * trips);
        body(self);
        (self.loops, self.repeats) = (self.loops - 1, self.repeats / trips);
        self.line("}");
    }

    /// A loop that only on-stack replacement can speed up, perhaps with a monitor held.
    pub(super) fn long_loop(&mut self) {
        let opening = self.choose("synchronized_(o1) synchronized_(SHARED) if_(phase_>=_0) if_(phase_>=_0)");
        self.line(opening.replace('_', " ") + " {");
        self.loop_with("int k0 = 0; k0 < 25000; k0++", 25_000, |this| {
            this.line("a += k0;");
            this.statements_left();
        });
        self.line("}");
    }

    fn switch(&mut self) {
        let (scale, base) = (*crate::pick(&mut self.random, &[1, 1, 1000]), self.random.i32(-3..3));
        let key = format!("({} & 7) * {scale} + {base}", self.expression(Int, 2));
        self.line(format!("switch ({key}) {{"));
        for case in 0..9 {
            if case == 0 || self.chance(45) {
                self.line(if case == 8 { "default: {".into() } else { format!("case {}: {{", case * scale + base) });
                self.statement();
                if self.chance(70) {
                    self.line("break;");
                }
                self.line("}");
            }
        }
        self.line("}");
    }

    fn guarded(&mut self) {
        self.line("try {");
        self.block();
        if self.chance(50) {
            self.throw();
        }
        let catches = self.chance(80);
        if catches {
            let caught = self.choose(
                "Failure Failure RuntimeException RuntimeException RuntimeException ArithmeticException \
                 IndexOutOfBoundsException NullPointerException|ClassCastException",
            );
            let name = self.fresh("e");
            self.line(format!("}} catch ({caught} {name}) {{"));
            self.line(format!("vI0 += code({name});"));
            self.statement();
        }
        if !catches || self.chance(25) {
            self.line("} finally {");
            self.statement();
        }
        self.line("}");
    }

    fn throw(&mut self) {
        let (condition, code) = (self.rare_condition(), self.expression(Int, 1));
        self.line(format!("if ({condition}) throw new Failure({code});"));
    }

    fn rare_condition(&mut self) -> String {
        match self.counter() {
            _ if self.repeats > 1000 => format!("k0 > {} && {}", self.random.u32(24_000..25_000), self.condition()),
            _ if self.chance(50) => self.late_condition(),
            _ => format!("(a & 7) == {} && {}", self.random.u32(..8), self.expression(Boolean, 1)),
        }
    }

    fn jump(&mut self) {
        let jump = match self.random.u32(..10) {
            0..7 if self.loops > 0 => {
                format!("{} loop{}", self.choose("break continue"), self.random.usize(..self.loops))
            }
            0..8 => format!("return {}", self.expression(self.result, 1)),
            _ => return self.throw(),
        };
        let condition = self.rare_condition();
        self.line(format!("if ({condition}) {jump};"));
    }

    fn reference_assignment(&mut self) {
        let (local, value, node) = (self.choose("o0 o1 o1"), self.expression(Int, 1), self.node());
        let statement = match self.random.u32(..15) {
            0..3 => format!("{local} = new Node({value});"),
            3 => format!("{local} = make({value});"),
            4 => format!("{local} = {node};"),
            5 => format!("{local} = {} ? new Node({value}) : {node};", self.condition()),
            6 => format!("{local}.next = {node};"),
            7 => format!("if ({}) escaped = {local};", self.rare_condition()),
            8 => format!("NODES[{value} & 7] = {local};"),
            9 => format!("x = box({value});"),
            10 => format!("if (x instanceof Node) {local} = (Node) x;"),
            11 => format!("if ({}) {local} = ({}) x;", self.late_condition(), self.choose("Node Node Kind1")),
            12 => format!("if ({}) ((Object[]) NODES)[3] = x == null ? o0 : x;", self.late_condition()),
            13 => format!("t = new int[] {{{value}, t[0], t[3], a}};"),
            _ => format!("t = new int[4 + {value} % (phase > 2 ? 7 : 1)];"),
        };
        self.line(statement);
    }

    fn lambda(&mut self) {
        let (captured, first, second) = (self.expression(Long, 1), self.expression(Long, 1), self.expression(Long, 1));
        self.is_in_lambda = true;
        let bodies = [self.expression(Long, 2), self.expression(Long, 2)];
        self.is_in_lambda = false;
        let choice = self.late_condition();
        let [rare, usual] = bodies;
        self.line(format!(
            "{{ long c = {captured}; LongBinaryOperator f = {choice} ? (p, q) -> {rare} : (p, q) -> {usual}; \
             vJ0 += f.applyAsLong({first}, {second}); }}"
        ));
    }

    fn idiom(&mut self) {
        let idioms: Vec<_> =
            include_str!("../../java/idioms.txt").lines().filter(|line| !line.starts_with("//")).collect();
        let idiom = *crate::pick(&mut self.random, &idioms);
        self.cost += self.repeats * if idiom.contains("for (") { 8 } else { 1 };
        let statement = self.fill(idiom, 1);
        self.line(statement);
    }
}
