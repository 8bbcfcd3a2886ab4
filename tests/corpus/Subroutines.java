// gc-stress: 5000
import java.lang.classfile.ClassFile;
import java.lang.classfile.CodeBuilder;
import java.lang.classfile.Label;
import java.lang.classfile.instruction.DiscontinuedInstruction.JsrInstruction;
import java.lang.classfile.instruction.DiscontinuedInstruction.RetInstruction;
import java.lang.constant.ClassDesc;
import java.lang.constant.ConstantDescs;
import java.lang.constant.MethodTypeDesc;
import java.util.function.IntUnaryOperator;

/** Old class files run their subroutines, small or large, and those that fail verification never run. */
public class Subroutines extends ClassLoader {
    static final MethodTypeDesc TO_INT = MethodTypeDesc.of(ConstantDescs.CD_int);

    /** Local 2 is an array across half of the calls and a float across the rest. The subroutine allocates. */
    static void body(CodeBuilder code, int padding, boolean isBroken) {
        Label subroutine = code.newLabel();
        for (int call = 0; call < 20; call++) {
            code.iload(1).bipush(3).iand().newarray(java.lang.classfile.TypeKind.INT).astore(2);
            code.with(JsrInstruction.of(subroutine)).aload(2).arraylength().iload(1).iadd().istore(1);
            code.iload(1).i2f().fstore(2);
            code.with(JsrInstruction.of(subroutine)).fload(2).f2i().iload(1).ixor().iload(1).iadd().istore(1);
        }
        code.iload(1).ireturn();
        Label end = code.newLabel();
        code.labelBinding(subroutine).astore(3).iinc(1, 7).iconst_1().anewarray(ConstantDescs.CD_Object);
        if (isBroken) code.astore(2); else code.pop();
        code.iload(1).ifne(end);
        for (int i = 0; i < padding; i++) code.nop();
        code.labelBinding(end).with(RetInstruction.of(3));
    }

    static void run(int padding, boolean isBroken) throws Exception {
        byte[] bytes = ClassFile.of().build(ClassDesc.of("Old"), type -> type
                .withVersion(48, 0)
                .withInterfaceSymbols(ClassDesc.of(IntUnaryOperator.class.getName()))
                .withMethodBody("<init>", ConstantDescs.MTD_void, ClassFile.ACC_PUBLIC, code -> code
                        .aload(0).invokespecial(ConstantDescs.CD_Object, "<init>", ConstantDescs.MTD_void).return_())
                .withMethodBody("applyAsInt", TO_INT.insertParameterTypes(0, ConstantDescs.CD_int),
                        ClassFile.ACC_PUBLIC, code -> body(code, padding, isBroken)));
        try {
            Class<?> old = new Subroutines().defineClass("Old", bytes, 0, bytes.length);
            IntUnaryOperator operator = (IntUnaryOperator) old.getConstructor().newInstance();
            long sum = 0;
            for (int n = 0; n < 6000; n++) sum += operator.applyAsInt(n);
            System.out.println(sum);
        } catch (VerifyError e) {
            System.out.println(e.getMessage().lines().findFirst().get());
        }
    }

    public static void main(String[] args) throws Exception {
        run(0, false);
        run(2000, false);
        run(0, true);
    }
}
