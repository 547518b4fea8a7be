/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_CLAMP_H
#define DESPINA_ACLNNOP_CLAMP_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `torch.clamp`. */
aclnnStatus aclnnClampGetWorkspaceSize(
    const aclTensor *self,
    const aclScalar *min, /* may be NULL */
    const aclScalar *max, /* may be NULL */
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnClamp(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* `torch.clamp_min`. */
aclnnStatus aclnnClampMinGetWorkspaceSize(
    const aclTensor *self,
    const aclScalar *min,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnClampMin(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* `torch.clamp_max`. */
aclnnStatus aclnnClampMaxGetWorkspaceSize(
    const aclTensor *self,
    const aclScalar *max,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnClampMax(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* aclnnClampMax, in place. */
aclnnStatus aclnnInplaceClampMaxGetWorkspaceSize(
    aclTensor *selfRef,
    const aclScalar *max,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnInplaceClampMax(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
