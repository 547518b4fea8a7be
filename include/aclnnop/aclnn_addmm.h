/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_ADDMM_H
#define DESPINA_ACLNNOP_ADDMM_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `torch.addmm`. */
aclnnStatus aclnnAddmmGetWorkspaceSize(
    const aclTensor *self,
    const aclTensor *mat1,
    const aclTensor *mat2,
    const aclScalar *beta,
    const aclScalar *alpha,
    aclTensor *out,
    int8_t cubeMathType,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnAddmm(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
