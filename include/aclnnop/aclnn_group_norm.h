/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_GROUP_NORM_H
#define DESPINA_ACLNNOP_GROUP_NORM_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `torch.native_group_norm`. */
aclnnStatus aclnnGroupNormGetWorkspaceSize(
    const aclTensor *self,
    const aclTensor *gamma, /* may be NULL */
    const aclTensor *beta, /* may be NULL */
    int64_t N,
    int64_t C,
    int64_t HxW,
    int64_t group,
    double eps,
    aclTensor *out,
    aclTensor *meanOut, /* may be NULL */
    aclTensor *rstdOut, /* may be NULL */
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnGroupNorm(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
