/* Tells the Python binding which version and header this library was built from. It is not in the
 * header, which is one of the things to be checked. */
#include "microtess.h"

MT_API const char *mt_build_stamp(void) {
    return BUILD_STAMP;
}
