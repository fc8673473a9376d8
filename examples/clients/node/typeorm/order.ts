import { Column, Entity, PrimaryColumn } from "typeorm";

@Entity("orders")
export class Order {
  // The driver gives a bigint as a string, which keeps it exact.
  @PrimaryColumn("bigint", { default: () => "snowflake_next()" })
  id!: string;

  @Column("bigint", { default: () => "segment_next('order')" })
  number!: string;

  @Column("text")
  customer!: string;
}
