/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_RMS_NORM_H
#define DESPINA_ACLNNOP_RMS_NORM_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `F.rms_norm` over the axes of `gamma`. */
aclnnStatus aclnnRmsNormGetWorkspaceSize(
    const aclTensor *x,
    const aclTensor *gamma,
    double epsilon,
    aclTensor *yOut,
    aclTensor *rstdOut, /* may be NULL */
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnRmsNorm(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
