/** The values of `--experts` and `--trunk`. They stand apart so that the command line can list them cheaply. */
export const EXPERT_CHOICES = ["keep", "vq3r", "vq4p"] as const;
export const TRUNK_CHOICES = ["keep", "q8", "q4"] as const;

export type ExpertChoice = (typeof EXPERT_CHOICES)[number];
