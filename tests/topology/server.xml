<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0x3" complete_cpuset="0x3" nodeset="0x3" complete_nodeset="0x3" allowed_cpuset="0x3" allowed_nodeset="0x3">
    <info name="DMIProductName" value="Made-up server"/>
    <object type="Package" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1">
      <object type="NUMANode" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[10-10]">
        <object type="PCIDev" pci_busid="0000:10:01.0" pci_type="0302 [10de:2330] [0000:0000] 00" pci_link_speed="63.015385"/>
        <object type="PCIDev" pci_busid="0000:10:02.0" pci_type="0302 [10de:2330] [0000:0000] 00" pci_link_speed="63.015385"/>
        <object type="PCIDev" pci_busid="0000:10:03.0" pci_type="0200 [1d0f:efa2] [0000:0000] 00" pci_link_speed="0.000000"/>
        <object type="PCIDev" pci_busid="0000:10:04.0" pci_type="0200 [1d0f:efa2] [0000:0000] 00" pci_link_speed="0.000000"/>
      </object>
    </object>
    <object type="Package" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2">
      <object type="NUMANode" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2"/>
      <object type="PU" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2"/>
      <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[90-90]">
        <object type="PCIDev" pci_busid="0000:90:01.0" pci_type="0302 [10de:2330] [0000:0000] 00" pci_link_speed="63.015385"/>
        <object type="PCIDev" pci_busid="0000:90:02.0" pci_type="0302 [10de:2330] [0000:0000] 00" pci_link_speed="63.015385"/>
        <object type="PCIDev" pci_busid="0000:90:03.0" pci_type="0200 [1d0f:efa2] [0000:0000] 00" pci_link_speed="0.000000"/>
        <object type="PCIDev" pci_busid="0000:90:04.0" pci_type="0200 [1d0f:efa2] [0000:0000] 00" pci_link_speed="0.000000"/>
      </object>
    </object>
  </object>
</topology>
