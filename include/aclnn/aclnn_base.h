/* What every aclnn operator's header includes. */
#ifndef DESPINA_ACLNN_BASE_H
#define DESPINA_ACLNN_BASE_H

#include "acl_meta.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Both are optional. The file, if there is one, is checked as aclInit's is. */
aclnnStatus aclnnInit(const char *configPath);
aclnnStatus aclnnFinalize(void);

#ifdef __cplusplus
}
#endif

#endif
