/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_CONSTANT_PAD_ND_H
#define DESPINA_ACLNNOP_CONSTANT_PAD_ND_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `F.pad` with a constant. */
aclnnStatus aclnnConstantPadNdGetWorkspaceSize(
    const aclTensor *self,
    const aclIntArray *pad,
    const aclScalar *value,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnConstantPadNd(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
