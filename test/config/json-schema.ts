import * as z from 'zod';
import { configSchema } from '../../lib/config/config.ts';

/** For editors, in the draft that they all read. It has the shape alone: what the values mean, only Seatrial checks. */
export function configJsonSchema() {
  const schema = z.toJSONSchema(configSchema, {
    target: 'draft-7',
    io: 'input',
    override({ jsonSchema }) {
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
    },
  });
  return { title: "Seatrial's configuration", ...schema, patternProperties: { '^(x-|\\$schema$)': {} } };
}
