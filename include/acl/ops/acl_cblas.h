/* Despina has no aclblas functions. This is for programs that include it and call nothing. */
#ifndef DESPINA_ACL_CBLAS_H
#define DESPINA_ACL_CBLAS_H

#include "../acl.h"
#endif
