export const EXIT = { fine: 0, violated: 1, usage: 2, inconclusive: 3 } as const;
