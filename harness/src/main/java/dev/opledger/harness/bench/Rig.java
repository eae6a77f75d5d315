package dev.opledger.harness.bench;

import dev.opledger.fixtures.TestCluster;

/** What the parts of one run share. */
record Rig(Options options, TestCluster cluster, Summary summary) {}
