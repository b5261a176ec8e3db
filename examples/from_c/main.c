/* Calls the example model `speech` from C, on the simulated DSP. docs/systems.md has the commands.
 * It takes the mean out of the features, runs the model, and marks the word that scores best. */
#include "model.h"

void main(void) {
    float sum = 0;
    for (int at = 0; at < MODEL_IN_MFCC_ELEMENTS; at++) sum += model_in_mfcc[at];
    for (int at = 0; at < MODEL_IN_MFCC_ELEMENTS; at++)
        model_in_mfcc[at] -= sum / MODEL_IN_MFCC_ELEMENTS;

    model_run();

    int best = 0;
    for (int at = 1; at < MODEL_OUT_WORDS_ELEMENTS; at++)
        if (model_out_words[at] > model_out_words[best]) best = at;
    for (int at = 0; at < MODEL_OUT_WORDS_ELEMENTS; at++) model_out_words[at] = at == best;
}
