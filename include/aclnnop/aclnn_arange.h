/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_ARANGE_H
#define DESPINA_ACLNNOP_ARANGE_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `torch.arange`. */
aclnnStatus aclnnArangeGetWorkspaceSize(
    const aclScalar *start,
    const aclScalar *end,
    const aclScalar *step,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnArange(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
