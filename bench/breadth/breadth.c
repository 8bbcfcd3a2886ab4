#include <jni.h>

#define NATIVE(name) JNICALL Java_NativeCalls_00024Library_##name

JNIEXPORT jint next(jint a) { return a + 1; }

typedef struct { jlong low, high; } Pair;

JNIEXPORT Pair swap(Pair pair) { return (Pair) {pair.high, pair.low}; }

JNIEXPORT jbyte first(const jbyte *bytes) { return bytes[0]; }

JNIEXPORT jint apply(jint (*add)(jint, jint), jint times) {
    jint sum = 0;
    while (times--) sum = add(sum, 3);
    return sum;
}

JNIEXPORT jint NATIVE(one)(JNIEnv *env, jclass class, jint a) { return a + 1; }

JNIEXPORT jint NATIVE(locked)(JNIEnv *env, jclass class, jint a) { return a + 1; }

JNIEXPORT jlong NATIVE(eight)(
    JNIEnv *env, jclass class, jint a, jlong b, jdouble c, jfloat d, jobject e, jint f, jlong g, jint h) {
    return a + b + (jlong) (c * d) + (e != NULL) + f + g + h;
}

/* Reaches the elements in each of the three ways. */
JNIEXPORT jint NATIVE(ends)(JNIEnv *env, jclass class, jintArray values) {
    jint last = (*env)->GetArrayLength(env, values) - 1, sum;
    (*env)->GetIntArrayRegion(env, values, last, 1, &sum);
    jint *elements = (*env)->GetPrimitiveArrayCritical(env, values, NULL);
    sum += elements[last];
    (*env)->ReleasePrimitiveArrayCritical(env, values, elements, JNI_ABORT);
    elements = (*env)->GetIntArrayElements(env, values, NULL);
    sum += elements[last];
    (*env)->ReleaseIntArrayElements(env, values, elements, 0);
    return sum;
}

JNIEXPORT jstring NATIVE(copy)(JNIEnv *env, jclass class, jstring text) {
    const char *bytes = (*env)->GetStringUTFChars(env, text, NULL);
    jstring copy = (*env)->NewStringUTF(env, bytes);
    (*env)->ReleaseStringUTFChars(env, text, bytes);
    return copy;
}

JNIEXPORT jint NATIVE(callBack)(JNIEnv *env, jobject self, jint times) {
    static jmethodID add;
    static jfieldID step;
    if (!add) {
        jclass class = (*env)->GetObjectClass(env, self);
        add = (*env)->GetMethodID(env, class, "add", "(II)I");
        step = (*env)->GetFieldID(env, class, "step", "I");
    }
    jint sum = 0;
    while (times--) sum = (*env)->CallIntMethod(env, self, add, sum, (*env)->GetIntField(env, self, step));
    return sum;
}

JNIEXPORT jint NATIVE(fields)(JNIEnv *env, jobject self, jint times) {
    static jfieldID step;
    if (!step) step = (*env)->GetFieldID(env, (*env)->GetObjectClass(env, self), "step", "I");
    jint sum = 0;
    while (times--) sum += (*env)->GetIntField(env, self, step);
    return sum;
}

JNIEXPORT jint NATIVE(references)(JNIEnv *env, jclass class, jint times) {
    static jmethodID constructor;
    if (!constructor) constructor = (*env)->GetMethodID(env, class, "<init>", "()V");
    jint count = 0;
    while (times--) {
        jobject local = (*env)->NewObject(env, class, constructor), global = (*env)->NewGlobalRef(env, local);
        count += (*env)->IsSameObject(env, local, global);
        (*env)->DeleteGlobalRef(env, global);
        (*env)->DeleteLocalRef(env, local);
    }
    return count;
}

JNIEXPORT jint NATIVE(lookUp)(JNIEnv *env, jclass class, jint times) {
    jint count = 0;
    while (times--) {
        jclass found = (*env)->FindClass(env, "java/util/ArrayList");
        count += (*env)->GetMethodID(env, found, "size", "()I") && (*env)->GetFieldID(env, found, "size", "I");
        (*env)->DeleteLocalRef(env, found);
    }
    return count;
}
