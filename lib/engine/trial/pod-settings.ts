import * as z from 'zod';

const labelKey = z
  .string()
  .regex(
    /^([a-z0-9.-]{1,253}\/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/,
    'must be a label key, such as example.com/team',
  )
  .refine(
    (key) => !/^(seatrial\.dev\/|app\.kubernetes\.io\/managed-by$|pod-security\.kubernetes\.io\/enforce)/.test(key),
    'is set by Seatrial',
  );

/** YAML reads `true` and `42` as other things than text, and Kubernetes takes only text. */
const asText = z.preprocess((value) => (typeof value === 'object' ? value : String(value)), z.string());
const labelValue = asText.pipe(
  z
    .string()
    .regex(/^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$/, 'must be a label value: up to 63 letters, digits, - _ and .'),
);
const objectName = z.string().regex(/^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/, 'must be the name of an object');

const metadata = {
  labels: z.record(labelKey, labelValue).optional().describe('Extra labels.'),
  annotations: z.record(labelKey, asText).optional().describe('Extra annotations.'),
};

const tolerationSchema = z.strictObject({
  key: z.string().optional().describe("The taint's key."),
  operator: z.enum(['Equal', 'Exists']).optional().describe('By default, Equal.'),
  value: asText.optional().describe("The taint's value."),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']).optional().describe('By default, every effect.'),
  tolerationSeconds: z.int().optional().describe('For NoExecute, how long the pod may stay.'),
});

/** What a cluster's own rules may demand of our pods and namespaces. */
export const podSettingsShape = {
  pods: z
    .strictObject({
      ...metadata,
      tolerations: z.array(tolerationSchema).optional().describe('As in a pod. Nodes with these taints are then used.'),
      priorityClassName: objectName.optional().describe('A PriorityClass for our pods.'),
      pullSecrets: z
        .array(objectName)
        .optional()
        .describe("Secrets in seatrial-system, copied into each run's namespace for image pulls."),
    })
    .optional()
    .describe('Added to every pod that Seatrial creates.'),
  namespaces: z.strictObject(metadata).optional().describe("Added to each run's namespace."),
};

export type PodSettings = NonNullable<z.infer<typeof podSettingsShape.pods>>;
