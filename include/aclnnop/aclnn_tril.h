/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_TRIL_H
#define DESPINA_ACLNNOP_TRIL_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `torch.tril`. */
aclnnStatus aclnnTrilGetWorkspaceSize(
    const aclTensor *self,
    int64_t diagonal,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnTril(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* aclnnTril, in place. */
aclnnStatus aclnnInplaceTrilGetWorkspaceSize(
    aclTensor *selfRef,
    int64_t diagonal,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnInplaceTril(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
