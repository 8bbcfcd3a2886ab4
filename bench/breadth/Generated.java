import static java.lang.constant.ConstantDescs.*;

import java.lang.classfile.ClassFile;
import java.lang.classfile.CodeBuilder;
import java.lang.classfile.Label;
import java.lang.classfile.instruction.SwitchCase;
import java.lang.constant.ClassDesc;
import java.lang.constant.MethodTypeDesc;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;

/** Classes made at run time: defining them, and code that nobody would write out. */
class Generated {
    static final List<Breadth.Case> CASES = List.of(
            new Breadth.Case("define-class", 1, 200, "methods", Generated::define),
            new Breadth.Case("switch-dense", 16, 512, "cases", size -> switches(size, 1)),
            new Breadth.Case("switch-sparse", 16, 256, "cases", size -> switches(size, 1009)),
            new Breadth.Case("huge-method", 300, 2500, "branches", Generated::huge));

    private static class Loader extends ClassLoader {
        IntUnaryOperator instantiate(byte[] bytes) throws ReflectiveOperationException {
            return (IntUnaryOperator) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    /** An `IntUnaryOperator` with that many methods, which all have the same body. */
    private static byte[] operator(int methods, Consumer<CodeBuilder> body) {
        return ClassFile.of().build(ClassDesc.of("Operator"), type -> {
            type.withInterfaceSymbols(ClassDesc.of(IntUnaryOperator.class.getName()));
            type.withMethodBody(INIT_NAME, MTD_void, ClassFile.ACC_PUBLIC,
                    code -> code.aload(0).invokespecial(CD_Object, INIT_NAME, MTD_void).return_());
            for (int i = 0; i < methods; i++) {
                String name = i == 0 ? "applyAsInt" : "other" + i;
                type.withMethodBody(name, MethodTypeDesc.of(CD_int, CD_int), ClassFile.ACC_PUBLIC, body);
            }
        });
    }

    private static Consumer<CodeBuilder> branches(int count) {
        return code -> {
            for (int i = 0; i < count; i++) {
                int step = i;
                code.iload(1).loadConstant(1 << i % 7).iand().ifThen(then -> then.iinc(1, step % 100));
                code.iload(1).loadConstant(31).imul().loadConstant(i).ixor().istore(1);
            }
            code.iload(1).ireturn();
        };
    }

    static Breadth.Work define(int size) {
        byte[] bytes = operator(size, branches(3));
        return operations -> {
            long sum = 0;
            for (int i = 0; i < operations; i++) sum += new Loader().instantiate(bytes).applyAsInt(i);
            return sum;
        };
    }

    static Breadth.Work switches(int size, int spacing) throws Exception {
        IntUnaryOperator operator = new Loader().instantiate(operator(1, code -> {
            List<SwitchCase> cases =
                    IntStream.range(0, size).mapToObj(i -> SwitchCase.of(i * spacing, code.newLabel())).toList();
            Label otherwise = code.newLabel();
            code.iload(1);
            if (spacing == 1) code.tableswitch(otherwise, cases);
            else code.lookupswitch(otherwise, cases);
            for (SwitchCase each : cases) {
                code.labelBinding(each.target()).iload(1).loadConstant(each.caseValue() % 97).imul().ireturn();
            }
            code.labelBinding(otherwise).iconst_0().ireturn();
        }));
        return apply(operator, size - 1, spacing);
    }

    static Breadth.Work huge(int size) throws Exception {
        return apply(new Loader().instantiate(operator(1, branches(size))), -1, 1);
    }

    private static Breadth.Work apply(IntUnaryOperator operator, int mask, int spacing) {
        return operations -> {
            long sum = 0;
            for (int i = 0; i < operations; i++) sum += operator.applyAsInt((i * 37 & mask) * spacing);
            return sum;
        };
    }
}
