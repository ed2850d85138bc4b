/** As people sort names: pod-2 before pod-10. */
export const { compare } = new Intl.Collator('en', { numeric: true });
