/* AscendCL on the CPU, by Despina. It is compatible in source, and is not made or endorsed by
 * Huawei. Functions return ACL_SUCCESS or a code; aclGetRecentErrMsg() then says why. */
#ifndef DESPINA_ACL_H
#define DESPINA_ACL_H

#include "acl_mdl.h"
#include "acl_op.h"
#include "acl_rt.h"

#define ACL_MAJOR_VERSION 1
#define ACL_MINOR_VERSION 10
#define ACL_PATCH_VERSION 0

#ifdef __cplusplus
extern "C" {
#endif

/* Once for each process. configPath is a JSON file, or NULL. A second call fails and harms nothing. */
aclError aclInit(const char *configPath);
/* Finishes all work. The runtime cannot be started again. */
aclError aclFinalize(void);
aclError aclrtGetVersion(int32_t *majorVersion, int32_t *minorVersion, int32_t *patchVersion);
/* This thread's last failure. Never NULL, and valid until the thread's next failure. */
const char *aclGetRecentErrMsg(void);

#ifdef __cplusplus
}
#endif
#endif
