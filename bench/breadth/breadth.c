#include <jni.h>

#define NATIVE(name) JNICALL Java_NativeCalls_00024Library_##name

JNIEXPORT jint next(jint a) { return a + 1; }

JNIEXPORT jint NATIVE(one)(JNIEnv *env, jclass class, jint a) { return a + 1; }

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
