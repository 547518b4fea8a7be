//! Functions that exist so that programs link, and that always fail. None reads its arguments, so
//! none declares them.

use std::ffi::c_void;

use crate::boundary::{Void, export};
use crate::failure::failure;

macro_rules! unsupported {
    ($($code:ident, $reason:literal: $($name:ident $(-> $answer:ty)?),*;)*) => {
        export! {$($(
            fn $name() $(-> $answer)? {
                Err(failure!($code, "not supported: {}", $reason))
            }
        )*)*}
    };
}

unsupported! {
    ApiNotSupport, "dynamic AIPP; give atc a static configuration with --insert_op_conf":
        aclmdlCreateAIPP -> *mut c_void, aclmdlDestroyAIPP, aclmdlSetInputAIPP,
        aclmdlSetAIPPByInputIndex, aclmdlSetAIPPInputFormat, aclmdlSetAIPPCscParams,
        aclmdlSetAIPPRbuvSwapSwitch, aclmdlSetAIPPAxSwapSwitch, aclmdlSetAIPPSrcImageSize,
        aclmdlSetAIPPScfParams, aclmdlSetAIPPCropParams, aclmdlSetAIPPPaddingParams,
        aclmdlSetAIPPDtcPixelMean, aclmdlSetAIPPDtcPixelMin, aclmdlSetAIPPPixelVarReci;
    ApiNotSupport, "single operators by name; call the aclnn functions":
        aclopSetModelDir, aclopLoad, aclopCreateAttr -> *mut c_void, aclopDestroyAttr -> Void,
        aclopSetAttrBool, aclopSetAttrInt, aclopSetAttrFloat, aclopSetAttrString,
        aclopSetAttrDataType, aclopSetAttrListBool, aclopSetAttrListInt, aclopSetAttrListFloat,
        aclopSetAttrListString, aclopSetAttrListListInt, aclopExecute, aclopExecuteV2,
        aclopCreateHandle, aclopDestroyHandle -> Void, aclopExecWithHandle, aclopCast,
        aclopCompile, aclopCompileAndExecute, aclSetTensorConst, aclSetTensorShapeRange;
    ApiNotSupport, "capturing a stream":
        aclmdlRICaptureBegin, aclmdlRICaptureEnd, aclmdlRIExecuteAsync, aclmdlRIDestroy;
    RtFeatureNotSupport, "virtual memory; use aclrtMalloc":
        aclrtMemGetAllocationGranularity, aclrtReserveMemAddress, aclrtReleaseMemAddress,
        aclrtMallocPhysical, aclrtFreePhysical, aclrtMapMem, aclrtUnmapMem;
}
