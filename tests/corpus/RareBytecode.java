import java.lang.classfile.*;
import java.lang.classfile.instruction.DiscontinuedInstruction.*;
import java.lang.constant.*;
import java.lang.invoke.MethodHandles;
import java.util.function.Consumer;
import java.util.function.IntUnaryOperator;

// gc-stress: 50
/** Instructions that javac never or seldom emits: swap, nop, wide forms, subroutines and loops with two entries. */
public class RareBytecode {
    static void run(String name, Consumer<CodeBuilder> body) throws Exception {
        byte[] bytes = ClassFile.of(ClassFile.StackMapsOption.DROP_STACK_MAPS).build(ClassDesc.of(name), type -> type
            .withVersion(49, 0)
            .withInterfaceSymbols(ClassDesc.of("java.util.function.IntUnaryOperator"))
            .withField("flag", ConstantDescs.CD_boolean, 0)
            .withMethodBody("<init>", ConstantDescs.MTD_void, ClassFile.ACC_PUBLIC,
                code -> code.aload(0).invokespecial(ConstantDescs.CD_Object, "<init>", ConstantDescs.MTD_void).return_())
            .withMethodBody("applyAsInt", MethodTypeDesc.ofDescriptor("(I)I"), ClassFile.ACC_PUBLIC, body));
        var function = (IntUnaryOperator) MethodHandles.lookup().defineClass(bytes).getConstructor().newInstance();
        int hash = 0;
        for (int i = 0; i < 20000; i++) hash = 31 * hash + function.applyAsInt(i);
        System.out.println(name + " " + hash);
    }

    public static void main(String[] args) throws Exception {
        run("Shuffles", code -> code.nop().iload(1).iconst_2().swap().iconst_3().iconst_5().dup2_x2().isub().dup_x2().pop()
            .dup2_x1().imul().isub().ixor().isub().isub().iadd().ireturn());
        run("Wide", code -> code.iload(1).istore(300).iinc(300, -1000).iload(300).i2l().lstore(301).iload(300).i2f().fstore(303)
            .iload(300).i2d().dstore(304).aload(0).astore(306).aload(306).pop()
            .lload(301).l2i().fload(303).f2i().iadd().dload(304).d2i().iadd().ireturn());
        run("Subroutines", code -> {
            Label outer = code.newLabel(), inner = code.newLabel(), leave = code.newLabel();
            code.with(JsrInstruction.of(outer)).aload(0).astore(4).with(JsrInstruction.of(Opcode.JSR_W, outer)).aload(4).pop();
            code.labelBinding(leave).iload(1).ireturn();
            code.labelBinding(outer).astore(2).with(JsrInstruction.of(inner)).iload(1).bipush(7).irem().ifeq(leave);
            code.with(RetInstruction.of(2));
            code.labelBinding(inner).astore(300).iinc(1, 3).with(RetInstruction.of(300));
        });
        run("Irreducible", code -> {
            Label first = code.newLabel(), second = code.newLabel();
            code.iconst_0().istore(2).iload(1).iconst_1().iand().ifeq(second);
            code.labelBinding(first).iinc(1, 5);
            code.labelBinding(second).iinc(2, 1).iload(2).iconst_4().if_icmplt(first).iload(1).ireturn();
        });
        run("StackAcrossLoop", code -> {
            Label loop = code.newLabel(), done = code.newLabel();
            code.aload(0).iload(1).iconst_5().istore(2);
            code.labelBinding(loop).iload(2).ifeq(done).iconst_3().imul().iinc(2, -1).goto_w(loop);
            code.labelBinding(done).swap().pop().ireturn();
        });
        ClassDesc self = ClassDesc.of("Masked");
        run("Masked", code -> code.aload(0).iload(1).putfield(self, "flag", ConstantDescs.CD_boolean)
            .iconst_1().newarray(TypeKind.BOOLEAN).dup().iconst_0().iload(1).iconst_1().ishr().bastore().iconst_0().baload()
            .aload(0).getfield(self, "flag", ConstantDescs.CD_boolean).iadd().ireturn());
    }
}
