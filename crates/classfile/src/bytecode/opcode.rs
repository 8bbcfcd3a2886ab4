//! The opcode table (JVMS 6.5).

macro_rules! opcodes {
    ($($byte:literal $name:ident $mnemonic:literal $length:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[repr(u8)]
        pub enum Opcode {
            $($name = $byte,)*
        }

        impl Opcode {
            /// Indexed by byte.
            pub const ALL: [Opcode; 202] = [$(Opcode::$name,)*];

            #[inline(always)]
            pub const fn from_byte(byte: u8) -> Option<Opcode> {
                match byte {
                    $($byte => Some(Opcode::$name),)*
                    _ => None,
                }
            }

            /// The length of the instruction that starts with this byte, if it is legal and its length is fixed.
            #[inline]
            pub fn length_of(byte: u8) -> Option<u32> {
                static LENGTHS: [u8; 256] = {
                    let mut lengths = [0; 256];
                    $(lengths[$byte] = $length;)*
                    lengths
                };
                Some(LENGTHS[usize::from(byte)].into()).filter(|&length| length != 0)
            }

            pub const fn mnemonic(self) -> &'static str {
                match self {
                    $(Opcode::$name => $mnemonic,)*
                }
            }

            /// The instruction's length in bytes, or `None` for the switches and `wide`, whose lengths vary.
            #[inline(always)]
            pub const fn length(self) -> Option<u32> {
                let length: u8 = match self {
                    $(Opcode::$name => $length,)*
                };
                if length == 0 { None } else { Some(length as u32) }
            }
        }
    };
}

opcodes! {
    0x00 Nop "nop" 1,                     0x01 AconstNull "aconst_null" 1,      0x02 IconstM1 "iconst_m1" 1,
    0x03 Iconst0 "iconst_0" 1,            0x04 Iconst1 "iconst_1" 1,            0x05 Iconst2 "iconst_2" 1,
    0x06 Iconst3 "iconst_3" 1,            0x07 Iconst4 "iconst_4" 1,            0x08 Iconst5 "iconst_5" 1,
    0x09 Lconst0 "lconst_0" 1,            0x0a Lconst1 "lconst_1" 1,            0x0b Fconst0 "fconst_0" 1,
    0x0c Fconst1 "fconst_1" 1,            0x0d Fconst2 "fconst_2" 1,            0x0e Dconst0 "dconst_0" 1,
    0x0f Dconst1 "dconst_1" 1,            0x10 Bipush "bipush" 2,               0x11 Sipush "sipush" 3,
    0x12 Ldc "ldc" 2,                     0x13 LdcW "ldc_w" 3,                  0x14 Ldc2W "ldc2_w" 3,
    0x15 Iload "iload" 2,                 0x16 Lload "lload" 2,                 0x17 Fload "fload" 2,
    0x18 Dload "dload" 2,                 0x19 Aload "aload" 2,                 0x1a Iload0 "iload_0" 1,
    0x1b Iload1 "iload_1" 1,              0x1c Iload2 "iload_2" 1,              0x1d Iload3 "iload_3" 1,
    0x1e Lload0 "lload_0" 1,              0x1f Lload1 "lload_1" 1,              0x20 Lload2 "lload_2" 1,
    0x21 Lload3 "lload_3" 1,              0x22 Fload0 "fload_0" 1,              0x23 Fload1 "fload_1" 1,
    0x24 Fload2 "fload_2" 1,              0x25 Fload3 "fload_3" 1,              0x26 Dload0 "dload_0" 1,
    0x27 Dload1 "dload_1" 1,              0x28 Dload2 "dload_2" 1,              0x29 Dload3 "dload_3" 1,
    0x2a Aload0 "aload_0" 1,              0x2b Aload1 "aload_1" 1,              0x2c Aload2 "aload_2" 1,
    0x2d Aload3 "aload_3" 1,              0x2e Iaload "iaload" 1,               0x2f Laload "laload" 1,
    0x30 Faload "faload" 1,               0x31 Daload "daload" 1,               0x32 Aaload "aaload" 1,
    0x33 Baload "baload" 1,               0x34 Caload "caload" 1,               0x35 Saload "saload" 1,
    0x36 Istore "istore" 2,               0x37 Lstore "lstore" 2,               0x38 Fstore "fstore" 2,
    0x39 Dstore "dstore" 2,               0x3a Astore "astore" 2,               0x3b Istore0 "istore_0" 1,
    0x3c Istore1 "istore_1" 1,            0x3d Istore2 "istore_2" 1,            0x3e Istore3 "istore_3" 1,
    0x3f Lstore0 "lstore_0" 1,            0x40 Lstore1 "lstore_1" 1,            0x41 Lstore2 "lstore_2" 1,
    0x42 Lstore3 "lstore_3" 1,            0x43 Fstore0 "fstore_0" 1,            0x44 Fstore1 "fstore_1" 1,
    0x45 Fstore2 "fstore_2" 1,            0x46 Fstore3 "fstore_3" 1,            0x47 Dstore0 "dstore_0" 1,
    0x48 Dstore1 "dstore_1" 1,            0x49 Dstore2 "dstore_2" 1,            0x4a Dstore3 "dstore_3" 1,
    0x4b Astore0 "astore_0" 1,            0x4c Astore1 "astore_1" 1,            0x4d Astore2 "astore_2" 1,
    0x4e Astore3 "astore_3" 1,            0x4f Iastore "iastore" 1,             0x50 Lastore "lastore" 1,
    0x51 Fastore "fastore" 1,             0x52 Dastore "dastore" 1,             0x53 Aastore "aastore" 1,
    0x54 Bastore "bastore" 1,             0x55 Castore "castore" 1,             0x56 Sastore "sastore" 1,
    0x57 Pop "pop" 1,                     0x58 Pop2 "pop2" 1,                   0x59 Dup "dup" 1,
    0x5a DupX1 "dup_x1" 1,                0x5b DupX2 "dup_x2" 1,                0x5c Dup2 "dup2" 1,
    0x5d Dup2X1 "dup2_x1" 1,              0x5e Dup2X2 "dup2_x2" 1,              0x5f Swap "swap" 1,
    0x60 Iadd "iadd" 1,                   0x61 Ladd "ladd" 1,                   0x62 Fadd "fadd" 1,
    0x63 Dadd "dadd" 1,                   0x64 Isub "isub" 1,                   0x65 Lsub "lsub" 1,
    0x66 Fsub "fsub" 1,                   0x67 Dsub "dsub" 1,                   0x68 Imul "imul" 1,
    0x69 Lmul "lmul" 1,                   0x6a Fmul "fmul" 1,                   0x6b Dmul "dmul" 1,
    0x6c Idiv "idiv" 1,                   0x6d Ldiv "ldiv" 1,                   0x6e Fdiv "fdiv" 1,
    0x6f Ddiv "ddiv" 1,                   0x70 Irem "irem" 1,                   0x71 Lrem "lrem" 1,
    0x72 Frem "frem" 1,                   0x73 Drem "drem" 1,                   0x74 Ineg "ineg" 1,
    0x75 Lneg "lneg" 1,                   0x76 Fneg "fneg" 1,                   0x77 Dneg "dneg" 1,
    0x78 Ishl "ishl" 1,                   0x79 Lshl "lshl" 1,                   0x7a Ishr "ishr" 1,
    0x7b Lshr "lshr" 1,                   0x7c Iushr "iushr" 1,                 0x7d Lushr "lushr" 1,
    0x7e Iand "iand" 1,                   0x7f Land "land" 1,                   0x80 Ior "ior" 1,
    0x81 Lor "lor" 1,                     0x82 Ixor "ixor" 1,                   0x83 Lxor "lxor" 1,
    0x84 Iinc "iinc" 3,                   0x85 I2l "i2l" 1,                     0x86 I2f "i2f" 1,
    0x87 I2d "i2d" 1,                     0x88 L2i "l2i" 1,                     0x89 L2f "l2f" 1,
    0x8a L2d "l2d" 1,                     0x8b F2i "f2i" 1,                     0x8c F2l "f2l" 1,
    0x8d F2d "f2d" 1,                     0x8e D2i "d2i" 1,                     0x8f D2l "d2l" 1,
    0x90 D2f "d2f" 1,                     0x91 I2b "i2b" 1,                     0x92 I2c "i2c" 1,
    0x93 I2s "i2s" 1,                     0x94 Lcmp "lcmp" 1,                   0x95 Fcmpl "fcmpl" 1,
    0x96 Fcmpg "fcmpg" 1,                 0x97 Dcmpl "dcmpl" 1,                 0x98 Dcmpg "dcmpg" 1,
    0x99 Ifeq "ifeq" 3,                   0x9a Ifne "ifne" 3,                   0x9b Iflt "iflt" 3,
    0x9c Ifge "ifge" 3,                   0x9d Ifgt "ifgt" 3,                   0x9e Ifle "ifle" 3,
    0x9f IfIcmpeq "if_icmpeq" 3,          0xa0 IfIcmpne "if_icmpne" 3,          0xa1 IfIcmplt "if_icmplt" 3,
    0xa2 IfIcmpge "if_icmpge" 3,          0xa3 IfIcmpgt "if_icmpgt" 3,          0xa4 IfIcmple "if_icmple" 3,
    0xa5 IfAcmpeq "if_acmpeq" 3,          0xa6 IfAcmpne "if_acmpne" 3,          0xa7 Goto "goto" 3,
    0xa8 Jsr "jsr" 3,                     0xa9 Ret "ret" 2,                     0xaa Tableswitch "tableswitch" 0,
    0xab Lookupswitch "lookupswitch" 0,   0xac Ireturn "ireturn" 1,             0xad Lreturn "lreturn" 1,
    0xae Freturn "freturn" 1,             0xaf Dreturn "dreturn" 1,             0xb0 Areturn "areturn" 1,
    0xb1 Return "return" 1,               0xb2 Getstatic "getstatic" 3,         0xb3 Putstatic "putstatic" 3,
    0xb4 Getfield "getfield" 3,           0xb5 Putfield "putfield" 3,           0xb6 Invokevirtual "invokevirtual" 3,
    0xb7 Invokespecial "invokespecial" 3, 0xb8 Invokestatic "invokestatic" 3,   0xb9 Invokeinterface "invokeinterface" 5,
    0xba Invokedynamic "invokedynamic" 5, 0xbb New "new" 3,                     0xbc Newarray "newarray" 2,
    0xbd Anewarray "anewarray" 3,         0xbe Arraylength "arraylength" 1,     0xbf Athrow "athrow" 1,
    0xc0 Checkcast "checkcast" 3,         0xc1 Instanceof "instanceof" 3,       0xc2 Monitorenter "monitorenter" 1,
    0xc3 Monitorexit "monitorexit" 1,     0xc4 Wide "wide" 0,                   0xc5 Multianewarray "multianewarray" 4,
    0xc6 Ifnull "ifnull" 3,               0xc7 Ifnonnull "ifnonnull" 3,         0xc8 GotoW "goto_w" 5,
    0xc9 JsrW "jsr_w" 5,
}
