/* Despina has no image and video engine. This is for programs that include it and call nothing. */
#ifndef DESPINA_ACL_DVPP_H
#define DESPINA_ACL_DVPP_H

#include "../acl.h"
#endif
