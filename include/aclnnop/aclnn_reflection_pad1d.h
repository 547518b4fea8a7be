/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_REFLECTION_PAD1D_H
#define DESPINA_ACLNNOP_REFLECTION_PAD1D_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `F.pad` by reflection. No padding may be negative. */
aclnnStatus aclnnReflectionPad1dGetWorkspaceSize(
    const aclTensor *self,
    const aclIntArray *padding,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnReflectionPad1d(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
