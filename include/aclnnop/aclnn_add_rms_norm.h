/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_ADD_RMS_NORM_H
#define DESPINA_ACLNNOP_ADD_RMS_NORM_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `F.rms_norm` of `x1 + x2`; `xOut` takes that sum. */
aclnnStatus aclnnAddRmsNormGetWorkspaceSize(
    const aclTensor *x1,
    const aclTensor *x2,
    const aclTensor *gamma,
    double epsilon,
    aclTensor *yOut,
    aclTensor *rstdOut, /* may be NULL */
    aclTensor *xOut,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnAddRmsNorm(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
