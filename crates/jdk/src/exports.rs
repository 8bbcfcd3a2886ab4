//! The symbols that the JDK's native libraries import from libjvm.so.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

use ijen_runtime::{Exception, Thread, fatal};
use parking_lot::RawMutex;
use parking_lot::lock_api::RawMutex as _;

use crate::class_path::LIBZIP;
use crate::jni;
use crate::natives::system;
use crate::shared_library::SharedLibrary;
use crate::x64::{VaList, forward_variadic};

/// Leaves an exception pending for the native method that is running.
fn throw(exception: Exception, message: &str) {
    let Some(thread) = Thread::current() else { fatal(format_args!("{message}")) };
    // SAFETY: the thread is in native code.
    let _ = unsafe { thread.run(|env| env.throw(exception, message)) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_LoadLibrary(path: *const c_char, must_throw: bool) -> Option<SharedLibrary> {
    // SAFETY: the path is a C string.
    let path = OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes());
    if !std::path::Path::new(path).starts_with(&crate::jdk().launch.java_home) {
        SharedLibrary::share_libm();
    }
    let library = SharedLibrary::open(path.as_ref());
    if let (Err(error), true) = (&library, must_throw) {
        throw(Exception::UnsatisfiedLink, &format!("{}: {error}", path.display()));
    }
    library.ok()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_UnloadLibrary(library: SharedLibrary) {
    // SAFETY: the library's loader is gone.
    unsafe { library.close() }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_FindLibraryEntry(library: *mut libc::c_void, name: *const c_char) -> *mut libc::c_void {
    // SAFETY: the handle is open or `RTLD_DEFAULT`, and the name is a C string.
    unsafe { libc::dlsym(library, name) }
}

#[unsafe(no_mangle)]
extern "C" fn JVM_LoadZipLibrary() -> SharedLibrary {
    *LIBZIP
}

#[unsafe(no_mangle)]
extern "C" fn JVM_IsSupportedJNIVersion(version: i32) -> bool {
    jni::is_supported_version(version)
}

/// The JDK's launcher library finds its helper class this way. Null if there is no such class.
#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_FindClassFromBootLoader(jni: jni::JniEnv, name: *const c_char) -> jni::JObject {
    // SAFETY: native code vouches for its arguments.
    unsafe { jni::find_boot_class(jni, CStr::from_ptr(name).to_bytes()) }
}

#[unsafe(no_mangle)]
extern "C" fn JVM_IsStaticallyLinked() -> bool {
    false
}

#[unsafe(no_mangle)]
extern "C" fn JVM_NativePath(path: *mut c_char) -> *mut c_char {
    path
}

#[unsafe(no_mangle)]
extern "C" fn JVM_NanoTime() -> i64 {
    system::nano_time()
}

#[unsafe(no_mangle)]
extern "C" fn JVM_CurrentTimeMillis() -> i64 {
    system::current_time_millis()
}

#[unsafe(no_mangle)]
extern "C" fn JVM_ActiveProcessorCount() -> i32 {
    system::available_processors()
}

#[unsafe(no_mangle)]
extern "C" fn JVM_MaxObjectInspectionAge() -> i64 {
    let last = ijen_runtime::vm().collections.lock().last_full;
    last.unwrap_or(ijen_runtime::vm().started).elapsed().as_millis() as i64
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RawMonitorCreate() -> Box<RawMutex> {
    Box::new(RawMutex::INIT)
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RawMonitorDestroy(_: Option<Box<RawMutex>>) {}

#[unsafe(no_mangle)]
extern "C" fn JVM_RawMonitorEnter(monitor: &RawMutex) -> i32 {
    monitor.lock();
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_RawMonitorExit(monitor: &RawMutex) {
    // SAFETY: the caller holds it.
    unsafe { monitor.unlock() }
}

/// The management natives are bound directly, so the libraries use this table only to ask for its version.
#[unsafe(no_mangle)]
extern "C" fn JVM_GetManagement() -> &'static [extern "C" fn() -> usize; 48] {
    const GET_VERSION: usize = 2;
    extern "C" fn version() -> usize {
        0x2004_0000
    }
    extern "C" fn missing() -> usize {
        throw(Exception::UnsupportedOperation, "Ijen does not implement this function of JVM_GetManagement yet");
        0
    }
    static TABLE: [extern "C" fn() -> usize; 48] = {
        let mut table = [missing as extern "C" fn() -> usize; 48];
        table[GET_VERSION] = version;
        table
    };
    &TABLE
}

unsafe extern "C" {
    fn vsnprintf(buffer: *mut c_char, size: usize, format: *const c_char, list: *mut VaList) -> c_int;
    fn vfprintf(file: *mut libc::FILE, format: *const c_char, list: *mut VaList) -> c_int;
}

/// Unlike `vsnprintf`, returns -1 if the text was cut short.
#[unsafe(no_mangle)]
unsafe extern "C" fn jio_vsnprintf(
    buffer: *mut c_char,
    size: isize,
    format: *const c_char,
    list: *mut VaList,
) -> c_int {
    // SAFETY: the caller vouches for its arguments.
    let length = (size > 0).then(|| unsafe { vsnprintf(buffer, size as usize, format, list) });
    length.filter(|&length| (length as isize) < size).unwrap_or(-1)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn jio_vfprintf(file: *mut libc::FILE, format: *const c_char, list: *mut VaList) -> c_int {
    // SAFETY: the caller vouches for its arguments.
    unsafe { vfprintf(file, format, list) }
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn jio_snprintf() {
    forward_variadic!(jio_vsnprintf, 3, "rcx")
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn jio_fprintf() {
    forward_variadic!(jio_vfprintf, 2, "rdx")
}

/// Defines symbols that must exist for a library to load, and that throw an error with their name.
macro_rules! refusing {
    ($reason:literal: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> usize {
            refuse(stringify!($name), $reason)
        }
    )*};
}

#[inline(never)]
fn refuse(name: &str, reason: &str) -> usize {
    throw(Exception::Internal, &format!("Ijen does not implement {name}: {reason}"));
    0
}

refusing! { "it verifies classes without libverify":
    JVM_FindClassFromClass JVM_GetCPClassNameUTF JVM_GetCPFieldClassNameUTF JVM_GetCPFieldModifiers
    JVM_GetCPFieldSignatureUTF JVM_GetCPMethodClassNameUTF JVM_GetCPMethodModifiers JVM_GetCPMethodNameUTF
    JVM_GetCPMethodSignatureUTF JVM_GetClassCPEntriesCount JVM_GetClassCPTypes JVM_GetClassFieldsCount
    JVM_GetClassMethodsCount JVM_GetClassNameUTF JVM_GetFieldIxModifiers JVM_GetMethodIxArgsSize
    JVM_GetMethodIxByteCode JVM_GetMethodIxByteCodeLength JVM_GetMethodIxExceptionIndexes
    JVM_GetMethodIxExceptionTableEntry JVM_GetMethodIxExceptionTableLength JVM_GetMethodIxExceptionsCount
    JVM_GetMethodIxLocalsCount JVM_GetMethodIxMaxStack JVM_GetMethodIxModifiers JVM_GetMethodIxNameUTF
    JVM_GetMethodIxSignatureUTF JVM_IsConstructorIx JVM_IsInterface JVM_IsSameClassPackage JVM_IsVMGeneratedMethodIx
    JVM_ReleaseUTF
}

refusing! { "it is not written yet":
    JVM_DefineArchivedModules JVM_DumpClassListToFile JVM_DumpDynamicArchive JVM_InitAgentProperties
    JVM_LogLambdaFormInvoker JVM_LookupLambdaProxyClassFromArchive JVM_NeedsClassInitBarrierForCDS
    JVM_RegisterLambdaProxyClassForArchiving
}

refusing! { "only JDK 21 or 17 has it, and Ijen binds the native method behind it directly":
    JVM_GetClassContext JVM_GetClassModifiers JVM_GetClassSigners JVM_GetInheritedAccessControlContext
    JVM_GetProtectionDomain JVM_GetStackAccessControlContext JVM_IsArrayClass JVM_IsCDSDumpingEnabled
    JVM_IsDumpingClassList JVM_IsPrimitiveClass JVM_IsSharingEnabled JVM_IsThreadAlive JVM_ResumeThread
    JVM_SetClassSigners JVM_Sleep JVM_StopThread JVM_SupportsCX8 JVM_SuspendThread JVM_VirtualThreadHideFrames
}

refusing! { "it binds the native method behind it directly":
    JVM_AddModuleExports JVM_AddModuleExportsToAll JVM_AddModuleExportsToAllUnnamed JVM_AddReadsModule JVM_AreNestMates
    JVM_ArrayCopy JVM_AssertionStatusDirectives JVM_BeforeHalt JVM_CallStackWalk JVM_ConstantPoolGetClassAt
    JVM_ConstantPoolGetClassAtIfLoaded JVM_ConstantPoolGetClassRefIndexAt JVM_ConstantPoolGetDoubleAt
    JVM_ConstantPoolGetFieldAt JVM_ConstantPoolGetFieldAtIfLoaded JVM_ConstantPoolGetFloatAt JVM_ConstantPoolGetIntAt
    JVM_ConstantPoolGetLongAt JVM_ConstantPoolGetMemberRefInfoAt JVM_ConstantPoolGetMethodAt
    JVM_ConstantPoolGetMethodAtIfLoaded JVM_ConstantPoolGetNameAndTypeRefIndexAt JVM_ConstantPoolGetNameAndTypeRefInfoAt
    JVM_ConstantPoolGetSize JVM_ConstantPoolGetStringAt JVM_ConstantPoolGetTagAt JVM_ConstantPoolGetUTF8At
    JVM_CreateThreadSnapshot JVM_CurrentCarrierThread JVM_CurrentThread JVM_DefineClassWithSource JVM_DefineModule
    JVM_DesiredAssertionStatus JVM_DumpThreads JVM_EnsureMaterializedForStackWalk_func JVM_ExpandStackFrameInfo
    JVM_FillInStackTrace JVM_FindClassFromCaller JVM_FindLoadedClass JVM_FindPrimitiveClass
    JVM_FindScopedValueBindings JVM_FindSignal JVM_FreeMemory JVM_GC JVM_GetAllThreads
    JVM_GetAndClearReferencePendingList JVM_GetArrayElement JVM_GetArrayLength JVM_GetCDSConfigStatus JVM_GetCallerClass
    JVM_GetClassAccessFlags JVM_GetClassAnnotations JVM_GetClassConstantPool JVM_GetClassDeclaredConstructors
    JVM_GetClassDeclaredFields JVM_GetClassDeclaredMethods JVM_GetClassFileVersion JVM_GetClassInterfaces
    JVM_GetClassSignature JVM_GetClassTypeAnnotations JVM_GetDeclaredClasses JVM_GetDeclaringClass
    JVM_GetEnclosingMethodInfo JVM_GetExtendedNPEMessage JVM_GetFieldTypeAnnotations JVM_GetMethodParameters
    JVM_GetMethodTypeAnnotations JVM_GetNanoTimeAdjustment JVM_GetNestHost JVM_GetNestMembers JVM_GetNextThreadIdOffset
    JVM_GetPermittedSubclasses JVM_GetPrimitiveArrayElement JVM_GetProperties JVM_GetRandomSeedForDumping
    JVM_GetRecordComponents JVM_GetSimpleBinaryName JVM_GetStackTrace JVM_GetSystemPackage JVM_GetSystemPackages
    JVM_GetTemporaryDirectory JVM_GetVmArguments JVM_Halt JVM_HasReferencePendingList JVM_HoldsLock JVM_IHashCode
    JVM_InitClassName JVM_InitStackTraceElement JVM_InitStackTraceElementArray JVM_InitializeFromArchive
    JVM_InternString JVM_Interrupt JVM_InvokeMethod JVM_IsContainerized JVM_IsContinuationsSupported
    JVM_IsFinalizationEnabled JVM_IsForeignLinkerSupported JVM_IsHiddenClass JVM_IsPreviewEnabled JVM_IsRecord
    JVM_IsUseContainerSupport JVM_LatestUserDefinedLoader JVM_LookupDefineClass JVM_MaxMemory JVM_MoreStackWalk
    JVM_NewArray JVM_NewInstanceFromConstructor JVM_NewMultiArray JVM_PhantomReferenceRefersTo JVM_RaiseSignal
    JVM_ReferenceClear JVM_ReferenceRefersTo JVM_RegisterContinuationMethods JVM_RegisterSignal
    JVM_ReportFinalizationComplete JVM_ScopedValueCache JVM_SetArrayElement JVM_SetBootLoaderUnnamedModule
    JVM_SetCurrentThread JVM_SetNativeThreadName JVM_SetPrimitiveArrayElement JVM_SetScopedValueCache
    JVM_SetStackWalkContinuation JVM_SetThreadPriority JVM_SleepNanos JVM_StartThread JVM_TakeVirtualThreadListToUnblock
    JVM_TotalMemory JVM_VirtualThreadDisableSuspend JVM_VirtualThreadEnd JVM_VirtualThreadMount
    JVM_VirtualThreadPinnedEvent JVM_VirtualThreadStart JVM_VirtualThreadUnmount JVM_WaitForReferencePendingList
    JVM_Yield
}
