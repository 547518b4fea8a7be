/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_SOFTMAX_CROSS_ENTROPY_WITH_LOGITS_H
#define DESPINA_ACLNNOP_SOFTMAX_CROSS_ENTROPY_WITH_LOGITS_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `F.cross_entropy` of each row against probabilities; and `softmax(features) - labels`. */
aclnnStatus aclnnSoftmaxCrossEntropyWithLogitsGetWorkspaceSize(
    const aclTensor *features,
    const aclTensor *labels,
    aclTensor *loss,
    aclTensor *backprop,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnSoftmaxCrossEntropyWithLogits(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
