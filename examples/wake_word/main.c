/* Scores each frame of features, and wakes when several in a row are above a threshold.
 * The board reads frames from the file `fed`, and writes a letter for each to the file `made`. */
#include "model.h"

#define THRESHOLD 0.5f
#define FRAMES_IN_A_ROW 3

int receive(void *to, unsigned bytes);
void send(const void *from, unsigned bytes);

static _Alignas(MODEL_ALIGNMENT) char state[MODEL_STATE_BYTES], workspace[MODEL_WORKSPACE_BYTES];
static _Alignas(MODEL_ALIGNMENT) float frame[MODEL_IN_FRAME_ELEMENTS], score;

int main(void) {
    int run = 0;
    model_reset(state);
    while (receive(frame, sizeof frame)) {
        int code = model_run(frame, &score, state, workspace);
        if (code) return code;
        run = score > THRESHOLD ? run + 1 : 0;
        send(run == FRAMES_IN_A_ROW ? "W" : ".", 1);
    }
    return 0;
}
