# Version 5 of the container that the peer's loader (ipu-stack) reads. Only ordinals, types and defaults reach the
# file, so the names are ours. Fields that we never write keep their ordinals as `unused`.
@0xd3a1c07be65f4921;

struct Application {
  version @0 :UInt32;
  producer @1 :Text;
  target @2 :Text;
  memoryBase @3 :UInt32;
  memorySize @4 :UInt32;
  tiles @5 :List(Tile);  # All of the chip's, in physical order.
  inputs @6 :List(Binding);
  outputs @7 :List(Binding);
  weights @8 :List(Binding);
  host @9 :Host;
  entries @10 :List(Entry);
  unusedSettings @11 :AnyPointer;
  plans @12 :List(Plan);
  unusedSymbols @13 :AnyPointer;
  unusedRegions @14 :AnyPointer;
}

struct Tile {
  tile @0 :UInt32;  # Every tile number in this file is physical.
  entry @1 :UInt32;
  segments @2 :List(Segment);
  commandAddress @3 :UInt32;
  statusAddress @4 :UInt32;
}

struct Segment {
  address @0 :UInt32;
  size @1 :UInt32;
  content @2 :Data;
  flags @3 :UInt32;
}

struct Binding {  # It only describes a part of a raw file. Calls move the data.
  name @0 :Text;
  type @1 :Text;
  shape @2 :List(UInt32);
  slices @3 :List(TileSlice);
}

struct TileSlice {
  tile @0 :UInt32;
  address @1 :UInt32;
  offset @2 :UInt64;  # From the binding's start in the file.
  size @3 :UInt64;
}

struct Host {
  startupMark @0 :UInt32;
  commandPage @1 :UInt32;
  commandOffset @2 :UInt64;
  pages @3 :List(Page);
  attachOrder @4 :List(UInt32);
  calls @5 :List(Call);
}

struct Page {
  index @0 :UInt32;
  size @1 :UInt64;
}

struct Call {
  name @0 :Text;
  command @1 :UInt32;
  phases @2 :UInt32;
  inputs @3 :List(HostSlice);
  outputs @4 :List(HostSlice);
  invocations @5 :UInt32 = 1;
  inputEnds @6 :List(UInt32);  # For each batch, the index after its last slice.
  outputEnds @7 :List(UInt32);
}

struct HostSlice {
  page @0 :UInt32;
  pageOffset @1 :UInt64;
  fileOffset @2 :UInt64;
  size @3 :UInt64;
}

struct Entry {
  name @0 :Text;
  command @1 :UInt32;
  hostSyncs @2 :UInt32;
}

struct Plan {  # What the peer's profiler says of the time between two samples.
  tile @0 :UInt32;
  steps @1 :List(Step);
}

struct Step {
  index @0 :UInt32;
  phase @1 :UInt32;
  epoch @2 :UInt32;
  operation @3 :Text;
  kind @4 :Kind;
  kernel @5 :Text;
  unusedNotes @6 :AnyPointer;
  unusedActivities @7 :AnyPointer;
  events @8 :UInt32;

  enum Kind {
    exchange @0;
    compute @1;
    barrier @2;
    idle @3;
  }
}
