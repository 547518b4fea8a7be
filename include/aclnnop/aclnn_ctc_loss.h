/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_CTC_LOSS_H
#define DESPINA_ACLNNOP_CTC_LOSS_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `aten._ctc_loss`, but `zeroInfinity` turns an infinite loss into zero. */
aclnnStatus aclnnCtcLossGetWorkspaceSize(
    const aclTensor *logProbs,
    const aclTensor *targets,
    const aclIntArray *inputLengths,
    const aclIntArray *targetLengths,
    int64_t blank,
    bool zeroInfinity,
    aclTensor *negLogLikelihoodOut,
    aclTensor *logAlphaOut,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnCtcLoss(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
