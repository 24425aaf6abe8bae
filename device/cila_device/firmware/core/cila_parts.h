/* A program may leave out what its models never use, as in -DCILA_WITHOUT=CILA_SOUND+CILA_FLASH.
 *
 * The core asks CILA_HAS in plain conditions. So every build checks all the code, no structure changes its
 * size, and the linker drops what nothing calls. A model that needs a missing part gets CILA_OTHER_FORMAT.
 */
#ifndef CILA_PARTS_H
#define CILA_PARTS_H

enum {
    CILA_SOUND = 1,   /* The front end for sound and keywords. */
    CILA_MOTION = 2,  /* The front end for activities, vibration and gestures. */
    CILA_STATES = 4,  /* Steady states, which every model gives but those of gestures and keywords. */
    CILA_CENTRES = 8, /* A device's own normal, and the regions of a model's classes. */
    CILA_FLASH = 16,  /* Stored lessons and updates. */
};

#ifndef CILA_WITHOUT
#define CILA_WITHOUT 0
#endif

#define CILA_HAS(part) (!((CILA_WITHOUT) & (part)))

#endif
