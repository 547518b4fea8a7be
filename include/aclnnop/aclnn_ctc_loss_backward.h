/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_CTC_LOSS_BACKWARD_H
#define DESPINA_ACLNNOP_CTC_LOSS_BACKWARD_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `aten._ctc_loss_backward`. It checks the types and shapes of `negLogLikelihood` and `logAlpha`, and computes their values again. */
aclnnStatus aclnnCtcLossBackwardGetWorkspaceSize(
    const aclTensor *gradOut,
    const aclTensor *logProbs,
    const aclTensor *targets,
    const aclIntArray *inputLengths,
    const aclIntArray *targetLengths,
    const aclTensor *negLogLikelihood,
    const aclTensor *logAlpha,
    int64_t blank,
    bool zeroInfinity,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnCtcLossBackward(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
