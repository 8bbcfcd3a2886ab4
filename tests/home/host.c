/* A program that embeds the JVM in argv[1], with the class path in argv[2]. */
#include <dlfcn.h>
#include <jni.h>
#include <pthread.h>
#include <stdio.h>

static JavaVM *vm;

static jint descend(jint kibibytes) {
    volatile char frame[1024];
    frame[0] = 1;
    return kibibytes == 0 ? 0 : descend(kibibytes - 1) + frame[0];
}

static jint use_stack(JNIEnv *env, jclass class, jint kibibytes) {
    return descend(kibibytes);
}

static void greet(JNIEnv *env, const char *name) {
    jclass guest = (*env)->FindClass(env, "Guest");
    jmethodID method = (*env)->GetStaticMethodID(env, guest, "greet", "(Ljava/lang/String;)V");
    (*env)->CallStaticVoidMethod(env, guest, method, (*env)->NewStringUTF(env, name));
    (*env)->ExceptionDescribe(env);
}

static void *visit(void *unused) {
    JNIEnv *env;
    (*vm)->AttachCurrentThread(vm, (void **) &env, NULL);
    greet(env, "visitor");
    (*vm)->DetachCurrentThread(vm);
    return NULL;
}

int main(int count, char **arguments) {
    setvbuf(stdout, NULL, _IONBF, 0);
    void *library = dlopen(arguments[1], RTLD_NOW);
    if (!library) return puts(dlerror()), 1;
    jint (*create)(JavaVM **, void **, void *) = dlsym(library, "JNI_CreateJavaVM");
    jint (*list)(JavaVM **, jsize, jsize *) = dlsym(library, "JNI_GetCreatedJavaVMs");
    JavaVM *other;
    JNIEnv *env, *other_env;
    jsize vms;
    list(&other, 1, &vms);
    printf("before: %d\n", vms);

    JavaVMOption options[] = {{arguments[2]}, {"-Dgreeting=hello"}, {"-Xmx64m"}, {"-Xunknown"}};
    JavaVMInitArgs settings = {JNI_VERSION_1_8, 4, options, JNI_TRUE};
    printf("created: %d\n", create(&vm, (void **) &env, &settings));
    list(&other, 1, &vms);
    printf("after: %d %d\n", vms, other == vm);
    printf("again: %d\n", create(&other, (void **) &other_env, &settings));

    JNINativeMethod native = {"useStack", "(I)I", use_stack};
    (*env)->RegisterNatives(env, (*env)->FindClass(env, "Guest"), &native, 1);
    greet(env, "host");
    pthread_t thread;
    pthread_create(&thread, NULL, visit, NULL);
    pthread_join(thread, NULL);
    printf("destroyed: %d\n", (*vm)->DestroyJavaVM(vm));
    list(&other, 1, &vms);
    printf("at last: %d\n", vms);
    return 0;
}
