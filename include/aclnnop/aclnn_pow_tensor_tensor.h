/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_POW_TENSOR_TENSOR_H
#define DESPINA_ACLNNOP_POW_TENSOR_TENSOR_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `torch.pow`. */
aclnnStatus aclnnPowTensorTensorGetWorkspaceSize(
    const aclTensor *self,
    const aclTensor *exponent,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnPowTensorTensor(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* aclnnPowTensorTensor, in place. */
aclnnStatus aclnnInplacePowTensorTensorGetWorkspaceSize(
    aclTensor *selfRef,
    const aclTensor *exponent,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnInplacePowTensorTensor(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
