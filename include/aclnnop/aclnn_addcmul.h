/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_ADDCMUL_H
#define DESPINA_ACLNNOP_ADDCMUL_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `torch.addcmul`. */
aclnnStatus aclnnAddcmulGetWorkspaceSize(
    const aclTensor *self,
    const aclTensor *tensor1,
    const aclTensor *tensor2,
    const aclScalar *value,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnAddcmul(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* aclnnAddcmul, in place. */
aclnnStatus aclnnInplaceAddcmulGetWorkspaceSize(
    aclTensor *selfRef,
    const aclTensor *tensor1,
    const aclTensor *tensor2,
    const aclScalar *value,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnInplaceAddcmul(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
