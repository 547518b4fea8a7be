/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_LAYER_NORM_H
#define DESPINA_ACLNNOP_LAYER_NORM_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `torch.native_layer_norm`. */
aclnnStatus aclnnLayerNormGetWorkspaceSize(
    const aclTensor *input,
    const aclIntArray *normalizedShape,
    const aclTensor *weight, /* may be NULL */
    const aclTensor *bias, /* may be NULL */
    double eps,
    aclTensor *out,
    aclTensor *meanOut, /* may be NULL */
    aclTensor *rstdOut, /* may be NULL */
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnLayerNorm(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
