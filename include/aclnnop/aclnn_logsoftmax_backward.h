/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_LOGSOFTMAX_BACKWARD_H
#define DESPINA_ACLNNOP_LOGSOFTMAX_BACKWARD_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The gradient of `torch.log_softmax`, from its `output`. */
aclnnStatus aclnnLogSoftmaxBackwardGetWorkspaceSize(
    const aclTensor *gradOutput,
    const aclTensor *output,
    int64_t dim,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnLogSoftmaxBackward(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
