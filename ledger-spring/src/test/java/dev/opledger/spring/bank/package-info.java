/** An application with tenants, which runs both with the starter and without it. */
package dev.opledger.spring.bank;
