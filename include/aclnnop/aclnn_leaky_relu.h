/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_LEAKY_RELU_H
#define DESPINA_ACLNNOP_LEAKY_RELU_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `F.leaky_relu`. */
aclnnStatus aclnnLeakyReluGetWorkspaceSize(
    const aclTensor *self,
    const aclScalar *negativeSlope,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnLeakyRelu(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* aclnnLeakyRelu, in place. */
aclnnStatus aclnnInplaceLeakyReluGetWorkspaceSize(
    aclTensor *selfRef,
    const aclScalar *negativeSlope,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnInplaceLeakyRelu(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
