/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_BATCH_NORM_H
#define DESPINA_ACLNNOP_BATCH_NORM_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `torch.native_batch_norm`. Only training writes the running and the saved statistics. */
aclnnStatus aclnnBatchNormGetWorkspaceSize(
    const aclTensor *input,
    const aclTensor *weight, /* may be NULL */
    const aclTensor *bias, /* may be NULL */
    aclTensor *runningMeanRef, /* may be NULL */
    aclTensor *runningVarRef, /* may be NULL */
    bool training,
    double momentum,
    double eps,
    aclTensor *output,
    aclTensor *saveMean, /* may be NULL */
    aclTensor *saveInvstd, /* may be NULL */
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnBatchNorm(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
