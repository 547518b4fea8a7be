/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_POW_H
#define DESPINA_ACLNNOP_POW_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `torch.pow`. */
aclnnStatus aclnnPowTensorScalarGetWorkspaceSize(
    const aclTensor *self,
    const aclScalar *exponent,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnPowTensorScalar(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* aclnnPowTensorScalar, in place. */
aclnnStatus aclnnInplacePowTensorScalarGetWorkspaceSize(
    aclTensor *selfRef,
    const aclScalar *exponent,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnInplacePowTensorScalar(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* `torch.pow`. */
aclnnStatus aclnnPowScalarTensorGetWorkspaceSize(
    const aclScalar *self,
    const aclTensor *exponent,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnPowScalarTensor(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
