/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_ADDCDIV_H
#define DESPINA_ACLNNOP_ADDCDIV_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `torch.addcdiv`. */
aclnnStatus aclnnAddcdivGetWorkspaceSize(
    const aclTensor *self,
    const aclTensor *tensor1,
    const aclTensor *tensor2,
    const aclScalar *value,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnAddcdiv(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* aclnnAddcdiv, in place. */
aclnnStatus aclnnInplaceAddcdivGetWorkspaceSize(
    aclTensor *selfRef,
    const aclTensor *tensor1,
    const aclTensor *tensor2,
    const aclScalar *value,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnInplaceAddcdiv(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
