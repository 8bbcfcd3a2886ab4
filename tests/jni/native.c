#include <jni.h>
#include <math.h>
#include <pthread.h>
#include <unistd.h>

#define J(function, ...) (*env)->function(env __VA_OPT__(,) __VA_ARGS__)

static JavaVM *vm;
static jclass native_class;

static jint twice(JNIEnv *env, jclass class, jint value) { return 2 * value; }

jint JNI_OnLoad(JavaVM *loading_vm, void *reserved) {
    JNIEnv *env;
    JNINativeMethod method = {"registered", "(I)I", twice};
    vm = loading_vm;
    (*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_1_8);
    native_class = J(NewGlobalRef, J(FindClass, "Native"));
    J(RegisterNatives, native_class, &method, 1);
    return JNI_VERSION_1_8;
}

jdouble Java_Native_mix(JNIEnv *env, jclass class, jint a, jdouble b, jlong c, jfloat d, jbyte e, jdouble f, jshort g,
                        jchar h, jdouble i, jdouble j, jdouble k, jdouble l, jdouble m, jfloat n, jboolean o,
                        jintArray p) {
    double terms[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, J(GetArrayLength, p)}, sum = 0;
    for (int index = 0; index < 16; index++) sum = 3 * sum + terms[index];
    /* The library is not linked with libm. */
    return sum + sinh(b / 100);
}

jbyte Java_Native_narrow__I(JNIEnv *env, jclass class, jint value) { return value; }
jbyte Java_Native_narrow__J(JNIEnv *env, jclass class, jlong value) { return -value; }

jobjectArray Java_Native_callBack(JNIEnv *env, jobject this) {
    jmethodID show = J(GetMethodID, native_class, "show", "(BFJDZ)Ljava/lang/String;");
    jdouble half = J(CallStaticDoubleMethod, native_class, J(GetStaticMethodID, native_class, "half", "(I)D"), 7);
    jvalue values[] = {{.b = -1}, {.f = 1.5f}, {.j = 1L << 40}, {.d = half}, {.z = JNI_TRUE}};
    jobjectArray results = J(NewObjectArray, 3, J(FindClass, "java/lang/String"), NULL);
    J(SetObjectArrayElement, results, 0, J(CallObjectMethodA, this, show, values));
    J(SetObjectArrayElement, results, 1, J(CallNonvirtualObjectMethodA, this, native_class, show, values));
    J(SetObjectArrayElement, results, 2, J(CallNonvirtualObjectMethod, this, native_class, show, -2, 2.5f, -3L, half, 0));
    return results;
}

void Java_Native_changeFields(JNIEnv *env, jobject this) {
    jclass subclass = J(GetObjectClass, this);
    jfieldID total = J(GetStaticFieldID, subclass, "total", "J"), letter = J(GetFieldID, subclass, "letter", "C");
    jfieldID text = J(GetFieldID, subclass, "text", "Ljava/lang/String;");
    text = J(FromReflectedField, J(ToReflectedField, subclass, text, JNI_FALSE));
    J(SetStaticLongField, subclass, total, J(GetStaticLongField, subclass, total) << 33);
    J(SetCharField, this, letter, J(GetCharField, this, letter) + 40000);
    J(SetObjectField, this, text, J(NewStringUTF, "new"));
}

jobject Java_Native_construct(JNIEnv *env, jclass class) {
    return J(NewObject, class, J(GetMethodID, class, "<init>", "(Ljava/lang/String;F)V"), J(NewStringUTF, "x"), 0.25f);
}

jstring Java_Native_reverse(JNIEnv *env, jclass class, jstring text) {
    const char *utf = J(GetStringUTFChars, text, NULL);
    jstring copy = J(NewStringUTF, utf);
    jsize length = J(GetStringLength, copy);
    jchar units[16] = {J(GetStringUTFLength, text)};
    J(ReleaseStringUTFChars, text, utf);
    for (jsize index = 0; index < length; index++) J(GetStringRegion, copy, index, 1, &units[length - index]);
    return J(NewString, units, length + 1);
}

jintArray Java_Native_squares(JNIEnv *env, jclass class, jintArray values) {
    jintArray squares = J(NewIntArray, 3);
    jint *from = J(GetPrimitiveArrayCritical, values, NULL), *to = J(GetPrimitiveArrayCritical, squares, NULL);
    for (int index = 0; index < 3; index++) to[index] = from[index] * from[index];
    J(ReleasePrimitiveArrayCritical, squares, to, 0);
    J(ReleasePrimitiveArrayCritical, values, from, 0);
    jint *copy = J(GetIntArrayElements, values, NULL);
    copy[0] = 10;
    J(ReleaseIntArrayElements, values, copy, JNI_COMMIT);
    copy[1] = 20;
    J(ReleaseIntArrayElements, values, copy, JNI_ABORT);
    return squares;
}

void Java_Native_rethrow(JNIEnv *env, jclass class) {
    J(CallStaticVoidMethod, class, J(GetStaticMethodID, class, "fail", "()V"));
    jthrowable thrown = J(ExceptionOccurred);
    J(ExceptionClear);
    J(ThrowNew, J(GetObjectClass, thrown), J(ExceptionCheck) ? "still pending" : "from C");
}

void Java_Native_badRegion(JNIEnv *env, jclass class, jintArray values) {
    jint buffer[4];
    J(GetIntArrayRegion, values, 1, 3, buffer);
}

jboolean Java_Native_churn(JNIEnv *env, jclass class, jobject kept) {
    jweak strong = J(NewWeakGlobalRef, kept);
    J(PushLocalFrame, 4);
    jweak lost = J(NewWeakGlobalRef, J(NewByteArray, 1));
    for (int count = 0; count < 100000; count++) J(DeleteLocalRef, J(NewLongArray, 1000));
    jobject escaped = J(PopLocalFrame, J(NewLocalRef, kept));
    jclass system = J(FindClass, "java/lang/System");
    J(CallStaticVoidMethod, system, J(GetStaticMethodID, system, "gc", "()V"));
    return J(IsSameObject, escaped, strong) && J(IsSameObject, lost, NULL)
        && J(GetObjectRefType, strong) == JNIWeakGlobalRefType && J(GetObjectRefType, escaped) == JNILocalRefType;
}

jobject Java_Native_buffer(JNIEnv *env, jclass class) {
    static char bytes[] = {4, 5, 6};
    jobject buffer = J(NewDirectByteBuffer, bytes, sizeof bytes);
    return J(GetDirectBufferAddress, buffer) == bytes ? buffer : NULL;
}

static void *attach_and_greet(void *unused) {
    JNIEnv *env;
    JavaVMAttachArgs arguments = {JNI_VERSION_1_8, "attached", NULL};
    (*vm)->AttachCurrentThread(vm, (void **)&env, &arguments);
    J(CallStaticVoidMethod, native_class, J(GetStaticMethodID, native_class, "greet", "()V"));
    (*vm)->DetachCurrentThread(vm);
    return NULL;
}

void Java_Native_fromAnotherThread(JNIEnv *env, jclass class) {
    pthread_t thread;
    pthread_create(&thread, NULL, attach_and_greet, NULL);
    pthread_join(thread, NULL);
}

/* These three leave the upper bits of the result set, as C may. */
jint Java_Native_asBoolean(JNIEnv *env, jclass class, jint bits) { return bits; }
jint Java_Native_asChar(JNIEnv *env, jclass class, jint bits) { return bits; }
jint Java_Native_asShort(JNIEnv *env, jclass class, jint bits) { return bits; }

jfloat Java_Native_third(JNIEnv *env, jclass class, jfloat value) { return value / 3; }

jobject Java_Native_pick(JNIEnv *env, jobject this, jint which, jlong a, jlong b, jlong c, jlong d, jobject first,
                         jobject second) {
    if (d == 0) J(CallStaticVoidMethod, native_class, J(GetStaticMethodID, native_class, "collect", "()V"));
    return which == 0 ? this : which == 1 ? J(NewLocalRef, first) : second;
}

jobject Java_Native_locked(JNIEnv *env, jobject this, jobject kept) {
    jfieldID letter = J(GetFieldID, native_class, "letter", "C");
    J(CallVoidMethod, this, J(GetMethodID, native_class, "whileLocked", "()V"));
    if (J(ExceptionCheck)) return NULL;
    for (int i = 0; i < 1000; i++) if (J(GetCharField, this, letter) != 0xE9) return NULL;
    return J(NewLocalRef, kept);
}

jboolean Java_Native_hasCharacters(JNIEnv *env, jclass class) {
    jstring blank = J(AllocObject, J(FindClass, "java/lang/String"));
    return J(GetStringChars, blank, NULL) || J(GetStringUTFChars, blank, NULL);
}

jlong Java_Native_lockedTotal(JNIEnv *env, jclass class) {
    return J(GetStaticLongField, class, J(GetStaticFieldID, class, "total", "J"));
}

jint Java_Native_descend(JNIEnv *env, jclass class, jint depth) {
    return J(CallStaticIntMethod, class, J(GetStaticMethodID, class, "deeper", "(I)I"), depth);
}

void Java_Native_register(JNIEnv *env, jclass class, jboolean is_bound) {
    JNINativeMethod method = {"registered", "(I)I", twice};
    is_bound ? J(RegisterNatives, class, &method, 1) : J(UnregisterNatives, class);
}

static volatile jboolean is_stuck;

void stick(void) {
    for (is_stuck = JNI_TRUE;;) pause();
}

jboolean Java_Stuck_isStuck(JNIEnv *env, jclass class) { return is_stuck; }

static volatile jboolean is_counting;

jint Java_Pinned_count(JNIEnv *env, jclass class, jintArray values) {
    jint *elements = J(GetPrimitiveArrayCritical, values, NULL), times = 0;
    for (is_counting = JNI_TRUE; is_counting; times++, usleep(100)) {
        for (int index = 0; index < 5; index++) elements[index]++;
    }
    /* A copy would be thrown away. */
    J(ReleasePrimitiveArrayCritical, values, elements, JNI_ABORT);
    return times;
}

jboolean Java_Pinned_isCounting(JNIEnv *env, jclass class) { return is_counting; }

void Java_Pinned_release(JNIEnv *env, jclass class) { is_counting = JNI_FALSE; }
