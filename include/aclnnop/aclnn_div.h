/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_DIV_H
#define DESPINA_ACLNNOP_DIV_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `torch.div`. */
aclnnStatus aclnnDivGetWorkspaceSize(
    const aclTensor *self,
    const aclTensor *other,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnDiv(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* aclnnDiv, in place. */
aclnnStatus aclnnInplaceDivGetWorkspaceSize(
    aclTensor *selfRef,
    const aclTensor *other,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnInplaceDiv(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* `torch.div`. */
aclnnStatus aclnnDivsGetWorkspaceSize(
    const aclTensor *self,
    const aclScalar *other,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnDivs(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* aclnnDivs, in place. */
aclnnStatus aclnnInplaceDivsGetWorkspaceSize(
    aclTensor *selfRef,
    const aclScalar *other,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnInplaceDivs(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* `torch.div`. `mode` 0 does not round, 1 truncates and 2 rounds down. */
aclnnStatus aclnnDivModGetWorkspaceSize(
    const aclTensor *self,
    const aclTensor *other,
    int mode,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnDivMod(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* aclnnDivMod, in place. */
aclnnStatus aclnnInplaceDivModGetWorkspaceSize(
    aclTensor *selfRef,
    const aclTensor *other,
    int mode,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnInplaceDivMod(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* `torch.div`. `mode` 0 does not round, 1 truncates and 2 rounds down. */
aclnnStatus aclnnDivModsGetWorkspaceSize(
    const aclTensor *self,
    const aclScalar *other,
    int mode,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnDivMods(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* aclnnDivMods, in place. */
aclnnStatus aclnnInplaceDivModsGetWorkspaceSize(
    aclTensor *selfRef,
    const aclScalar *other,
    int mode,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnInplaceDivMods(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
